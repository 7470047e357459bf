pub(super) fn run() -> super::Result {
    Ok(())
}
