//! The stated limits, from both sides, and those that the system sets.

use crate::common::{BINARY, Ran, Run, Sandbox};

const MAX_TEXT_BYTES: usize = 4 << 20;

fn under_ulimit(sandbox: &Sandbox, limit: &str, line: &str) -> Ran {
    let script = format!("ulimit {limit} && exec \"$0\" {line} --target \"$1\"");
    sandbox.program("sh").args(["-c", &script, BINARY, sandbox.target.as_str()]).run()
}

#[test]
fn folders_may_be_128_deep() {
    let sandbox = Sandbox::quick();
    let deepest = format!("skills/{}file", "d/".repeat(127));
    sandbox.setup("s", &[(&deepest, "s")]);
    sandbox.setup("deeper", &[(&format!("{deepest}/file"), "s")]);
    sandbox.refused("install deeper").says("128");
    // The default of macOS.
    for line in ["install s", "remove", "restore", "prune --keep 1"] {
        under_ulimit(&sandbox, "-n 256", line).exits(0);
    }
    assert_eq!(sandbox.target.read(&deepest), "s");
    sandbox.target.remove(&deepest).mkdir(&deepest);
    sandbox.refused("backup").says("128");
}

#[test]
fn json_may_be_100_deep() {
    let sandbox = Sandbox::quick();
    let nested = |depth, leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    sandbox.setup("s", &[("settings.json", &nested(100, 1))]);
    sandbox.target.write("settings.json", nested(101, 2));
    sandbox.refused("install s").says("100 levels");
    sandbox.target.write("settings.json", nested(100, 2));
    sandbox.ok("install s");
    sandbox.ok("remove");
    assert_eq!(sandbox.target.read("settings.json"), nested(100, 2));
}

#[test]
fn no_change_makes_a_shared_file_too_large_to_edit_again() {
    let sandbox = Sandbox::quick();
    let own = format!("{{\"a\": 1}}{}", " ".repeat(MAX_TEXT_BYTES - 8));
    sandbox.target.write("settings.json", own);
    sandbox.refused("install baseline").says("settings.json").says("4 MiB");
}

#[test]
fn a_file_too_large_to_hold_in_memory_is_streamed_and_a_size_limit_is_an_ordinary_error() {
    let sandbox = Sandbox::quick();
    let large: Vec<_> = (0..300_000_u32).flat_map(u32::to_le_bytes).collect();
    let start = sandbox.target.write("npm/large", large).surface();
    under_ulimit(&sandbox, "-f 100", "install minimal --exact").exits(3).says("too large");
    assert!(sandbox.target.snapshot() == start);
    sandbox.ok("install minimal --exact");
    sandbox.ok("restore");
    assert!(sandbox.target.surface() == start);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_need_not_be_utf_8() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let sandbox = Sandbox::quick();
    let path = sandbox.target.mkdir("skills").path("skills").join(OsStr::from_bytes(b"caf\xe9"));
    std::fs::write(&path, "mine").unwrap();
    sandbox.json("install minimal --exact");
    assert!(!path.exists());
    sandbox.json("restore");
    assert_eq!(std::fs::read(path).unwrap(), b"mine");
}
