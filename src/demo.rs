//! The simulated master and its jobs on real sockets, for `offergate demo` and the tests of the whole gate.

pub(crate) mod client;
mod encode;
pub(crate) mod master;
pub(crate) mod showcase;
pub(crate) mod testbed;
