-- One row: the name that other gates know this book by, and the last of its `revisions`.
CREATE TABLE book (
    id TEXT NOT NULL,
    revision REAL NOT NULL
) STRICT;

INSERT INTO book VALUES (lower(hex(randomblob(16))), coalesce((SELECT until FROM extent), 0));

-- The latest saves, each named by its time. It has changed no row that is all before `earliest`.
CREATE TABLE revisions (
    revision REAL PRIMARY KEY,
    earliest REAL NOT NULL
) STRICT;

INSERT INTO revisions SELECT until, since FROM extent;

-- One row: the accounts as of the end of the extent. `store/checkpoint.rs` says what the message holds.
CREATE TABLE checkpoint (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    message BLOB NOT NULL
) STRICT;

-- For each of these times, buckets with a `span` of 0 have the use from then to the end of that day in UTC.
CREATE TABLE midnights (time INTEGER PRIMARY KEY) STRICT;

-- One row: the time by which records grow old. `sqlite/aging.rs` says how it moves.
CREATE TABLE aged (time REAL) STRICT;

INSERT INTO aged VALUES ((SELECT until FROM extent));

-- The extent now begins with the first gap, or with the gate's start, which was 5 s before its first save.
UPDATE extent SET since = min(since - 5, coalesce((SELECT min(gaps.since) FROM gaps), since));
