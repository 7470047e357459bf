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
