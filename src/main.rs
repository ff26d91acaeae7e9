fn main() -> std::process::ExitCode {
    pi_setup_system::sys::allow_more_open_files();
    pi_setup_system::app::main()
}
