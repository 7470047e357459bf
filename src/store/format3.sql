-- One row, with the accounts that a restart carries on from. `checkpoint.rs` has the protobuf message.
CREATE TABLE checkpoint (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    message BLOB NOT NULL
) STRICT;
