fn main() -> std::process::ExitCode {
    cq::cli::main()
}
