//! The `nave` command.

fn main() -> std::process::ExitCode {
    nave::main()
}
