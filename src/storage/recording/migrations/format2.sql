-- One row: the time by which spans grow old. `sqlite/aging.rs` says how it moves.
CREATE TABLE aged (time REAL) STRICT;

INSERT INTO aged SELECT nullif(until, 0) FROM extent;
