-- Times are in seconds since 1970. `figures.rs` says what a blob of figures holds.

CREATE TABLE resources (
    position INTEGER PRIMARY KEY,
    name TEXT NOT NULL
) STRICT;

INSERT INTO resources VALUES (0, 'cpus'), (1, 'mem'), (2, 'disk');

-- `oversight` is 0 for enforced, 1 for observed and 2 for bypassing.
CREATE TABLE owners (
    key INTEGER PRIMARY KEY,
    group_name TEXT NOT NULL,
    user TEXT NOT NULL,
    principal TEXT NOT NULL,
    roles TEXT NOT NULL,
    oversight INTEGER NOT NULL,
    last_seen REAL NOT NULL,
    UNIQUE (group_name, user, principal, roles, oversight)
) STRICT;

CREATE INDEX owners_by_age ON owners (last_seen);

-- With the name and the owner that each had last, and all that it ever used.
CREATE TABLE frameworks (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    owner INTEGER NOT NULL,
    first_seen REAL NOT NULL,
    last_seen REAL NOT NULL,
    departure TEXT,
    figures BLOB NOT NULL
) STRICT;

CREATE INDEX frameworks_by_name ON frameworks (name);
CREATE INDEX frameworks_by_age ON frameworks (last_seen);

-- The same use is kept in buckets of several lengths, each `span` seconds long. In `series` 0 the `subject` is an
-- owner's key. In 1 it is three times a framework's key, plus its oversight at the time.
CREATE TABLE buckets (
    series INTEGER NOT NULL,
    span INTEGER NOT NULL,
    start INTEGER NOT NULL,
    subject INTEGER NOT NULL,
    figures BLOB NOT NULL,
    PRIMARY KEY (series, span, start, subject)
) STRICT, WITHOUT ROWID;

-- Buckets of a span are whole from `kept_from` to `filled_until`. Later use is still in the shorter ones.
CREATE TABLE spans (
    span INTEGER PRIMARY KEY,
    kept_from INTEGER NOT NULL,
    filled_until INTEGER NOT NULL
) STRICT;

-- Stretches whose use is estimated, or with a `gate`, is recorded there.
CREATE TABLE gaps (
    since REAL NOT NULL,
    until REAL NOT NULL,
    gate TEXT NOT NULL,
    PRIMARY KEY (since, gate)
) STRICT;

-- One row: the times of the first record and of the last save.
CREATE TABLE extent (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    since REAL NOT NULL,
    until REAL NOT NULL
) STRICT;
