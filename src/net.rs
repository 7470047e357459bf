//! Sockets: the server, the client to the masters, TLS, and how the gates of an election find and ask each other.

pub(crate) mod election;
pub(crate) mod master;
pub(crate) mod peers;
pub(crate) mod replication;
pub(crate) mod server;
pub(crate) mod tls;
