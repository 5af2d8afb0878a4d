//! The `nave` command, for the tests and benchmarks of this package.

fn main() -> std::process::ExitCode {
    nave::main()
}
