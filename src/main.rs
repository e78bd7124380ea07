use std::process::ExitCode;

fn main() -> ExitCode {
    cq::system::process::help_if_asked().unwrap_or_else(cq::cli::main)
}
