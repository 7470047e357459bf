-- One row, with the accounts that a restart carries on from. `checkpoint.rs` has the protobuf message.
CREATE TABLE checkpoint (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    message BLOB NOT NULL
) STRICT;

-- Overrides that were given by command, each as a JSON object.
CREATE TABLE overrides (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;

-- The name of the token that an order was given with.
ALTER TABLE decisions ADD COLUMN actor TEXT;
