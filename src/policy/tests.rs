use std::path::Path;

use super::*;

/// The policy of a file that needs no `[mesos]` table.
pub(crate) fn policy(text: &str) -> Policy {
    let masters = "master".parse().unwrap();
    read(Path::new("test.toml"), text.as_bytes(), Some(&masters))
        .unwrap_or_else(|report| panic!("{report}"))
        .0
        .policy
}
