fn main() -> std::process::ExitCode {
    pi_setup_system::app::main()
}
