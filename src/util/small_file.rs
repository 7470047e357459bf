//! Reads the files that an operator writes: configs, secrets and certificates.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// In bytes.
pub(crate) const LARGEST: u64 = 16 << 20;

/// What a file holds, or why that cannot be had.
pub(crate) type Content = Result<Vec<u8>, String>;

/// Never waits for a writer, as opening a named pipe would.
pub(crate) fn read(file: &Path) -> Content {
    let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file);
    let opened = opened.map_err(|error| error.to_string())?;
    if !opened.metadata().map_err(|error| error.to_string())?.is_file() {
        return Err("it is not a regular file".into());
    }
    read_whole(opened)
}

/// For a file on a command line, which may be a pipe from the shell.
pub(crate) fn read_argument(file: &Path) -> Content {
    read_whole(File::open(file).map_err(|error| error.to_string())?)
}

fn read_whole(file: File) -> Content {
    let mut bytes = Vec::new();
    file.take(LARGEST + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > LARGEST {
        return Err(format!("it is over {} MiB", LARGEST >> 20));
    }
    Ok(bytes)
}
