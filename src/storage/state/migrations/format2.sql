-- The host that a v1 framework subscribed from, and the address of the gate that it reached.
ALTER TABLE leases ADD COLUMN host TEXT;
ALTER TABLE leases ADD COLUMN gate TEXT;

-- The listening socket at which a driver's calls wait, if the gate stopped without losing any.
ALTER TABLE drivers ADD COLUMN socket TEXT;

-- Tasks whose launch the gate held for preemption. After a restart, their framework must hear that they failed.
CREATE TABLE held_tasks (
    framework BLOB NOT NULL,
    task BLOB NOT NULL,
    agent BLOB NOT NULL,
    PRIMARY KEY (framework, task)
) STRICT;
