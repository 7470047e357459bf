-- Times are in seconds since 1970. A span that has not ended has no `until`. Its `subject` is JSON.
CREATE TABLE spans (
    key INTEGER PRIMARY KEY,
    since REAL NOT NULL,
    until REAL,
    ending TEXT NOT NULL,
    subject TEXT NOT NULL
) STRICT;

CREATE INDEX spans_by_end ON spans (until);

-- One row: from when on no span has been dropped, and the time of the last save.
CREATE TABLE extent (
    since REAL NOT NULL,
    until REAL NOT NULL
) STRICT;

INSERT INTO extent VALUES (0, 0);
