CREATE TABLE strikes (
    framework BLOB PRIMARY KEY,
    strikes INTEGER NOT NULL
) STRICT;

-- Subscriptions through the gate. Timeouts are in seconds.
CREATE TABLE leases (
    framework BLOB PRIMARY KEY,
    own_timeout REAL NOT NULL,
    timeout REAL NOT NULL
) STRICT;

-- One row for each resource of a dynamic reservation, and one for each volume.
CREATE TABLE property (
    framework BLOB NOT NULL,
    agent BLOB NOT NULL,
    name TEXT NOT NULL,
    amount REAL NOT NULL,
    -- The dynamic reservation, if any. Its labels are a JSON array of pairs.
    role BLOB,
    principal TEXT,
    labels TEXT,
    volume BLOB
) STRICT;

CREATE INDEX property_by_owner ON property (framework, agent);

-- Sessions of libmesos drivers. `subscribe` is a v1 SUBSCRIBE call in protobuf.
CREATE TABLE drivers (
    framework BLOB PRIMARY KEY,
    pid TEXT NOT NULL,
    peer TEXT NOT NULL,
    signer TEXT NOT NULL,
    principal TEXT,
    subscribe BLOB NOT NULL
) STRICT;

CREATE TABLE driver_offers (
    framework BLOB NOT NULL,
    offer BLOB NOT NULL,
    PRIMARY KEY (framework, offer)
) STRICT;

CREATE TABLE driver_tasks (
    framework BLOB NOT NULL,
    task BLOB NOT NULL,
    agent BLOB NOT NULL,
    PRIMARY KEY (framework, task)
) STRICT;

-- Times from here on are in seconds since 1970.
CREATE TABLE pauses (
    framework BLOB PRIMARY KEY,
    until REAL NOT NULL
) STRICT;

-- What tasks and executors run, with secrets masked. `executor_agent` is empty for a task.
CREATE TABLE commands (
    framework BLOB NOT NULL,
    id BLOB NOT NULL,
    executor_agent BLOB NOT NULL,
    agent BLOB NOT NULL,
    time REAL NOT NULL,
    line TEXT NOT NULL,
    -- A JSON array of pairs.
    environment TEXT NOT NULL,
    PRIMARY KEY (framework, id, executor_agent)
) STRICT;

-- One row while the emergency switch is set.
CREATE TABLE switch (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    enforces INTEGER NOT NULL
) STRICT;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    last_time REAL NOT NULL,
    count INTEGER NOT NULL,
    framework_id TEXT,
    name TEXT,
    reason TEXT NOT NULL,
    action TEXT NOT NULL,
    observed INTEGER NOT NULL
) STRICT;
