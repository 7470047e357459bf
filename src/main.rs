//! The `offergate` program.

fn main() -> std::process::ExitCode {
    offergate::main()
}
