//! offergate
mod model;
mod policy;
mod wire;
fn main() {}
