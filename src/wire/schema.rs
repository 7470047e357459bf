//! What the build generates from `proto/`: prost types, and a table of fields for each message.

// Each declaration is generated in both forms, and most are needed in only one.
#![allow(dead_code, unused_imports)]

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub name: &'static str,
    pub number: u32,
}

/// An enum that travels by name in JSON and by number in protobuf.
pub(crate) trait Enumeration: Copy + Into<i32> + TryFrom<i32> {
    fn from_name(name: &str) -> Option<Self>;
    fn name(self) -> &'static str;
}

macro_rules! enumeration {
    ($type:ty) => {
        impl Enumeration for $type {
            fn from_name(name: &str) -> Option<Self> {
                Self::from_str_name(name)
            }

            fn name(self) -> &'static str {
                self.as_str_name()
            }
        }
    };
}

#[allow(unreachable_pub, clippy::all)]
pub(crate) mod pb {
    include!(concat!(env!("OUT_DIR"), "/mesos.rs"));
}

include!(concat!(env!("OUT_DIR"), "/fields.rs"));
