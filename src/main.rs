//! The `offergate` program.

/// Takes a third off the cost of a large OFFERS event, and gives a snapshot's memory back.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    offergate::main()
}
