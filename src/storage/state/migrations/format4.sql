-- A framework's place in line, the start of its `max_run_time`, and the priority that an operator has given it.
CREATE TABLE jobs (
    framework BLOB PRIMARY KEY,
    arrival INTEGER NOT NULL,
    first_launch REAL,
    priority INTEGER,
    priority_until REAL
) STRICT;
