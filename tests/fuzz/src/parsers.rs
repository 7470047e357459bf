//! One binary for all targets, which are in `src/fuzz.rs`. `FUZZ_TARGET` picks one.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| offergate::fuzz::run(&TARGET, input));
