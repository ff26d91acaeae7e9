//! Other programs, and other commands, at work while a change runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::common::{RECORDS, Ran, Sandbox, words};
use crate::crashes::{FAULT, a_slot_has, at_every_step, lived_in, with_two_setups};

const PI_LOCK: &str = "settings.json.lock";

struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// `None` if the command has fewer steps.
    fn paused(sandbox: &Sandbox, line: &str, step: usize) -> Option<Self> {
        let mut running =
            Self::start(sandbox.command(&words(line)).env(FAULT, format!("pause:{step}")));
        if running.next_notice().starts_with("fault:") {
            return Some(running);
        }
        running.finish().exits(0);
        None
    }

    fn waiting(sandbox: &Sandbox, line: &str) -> Self {
        let mut running = Self::start(&mut sandbox.command(&words(line)));
        let notice = running.next_notice();
        assert!(notice.contains("Waiting for"), "{notice}");
        running
    }

    fn next_notice(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stderr.as_mut().unwrap().by_ref())
            .read_line(&mut line)
            .unwrap();
        line
    }

    /// Lets a command that pauses at every step go on, until it has come that far.
    fn walk_until(&mut self, has_arrived: impl Fn() -> bool) {
        while !has_arrived() {
            writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
            assert!(self.next_notice().starts_with("fault:"));
        }
    }

    /// Closing its input lets a paused command go on.
    fn finish(self) -> Ran {
        self.0.wait_with_output().unwrap().into()
    }
}

/// Pauses a switch at each step, appends to `paths` as an editor would, and looks for the edits.
fn no_edit_is_lost(paths: &[&str]) {
    let sandbox = lived_in(&["install a"]);
    let start = sandbox.target.snapshot();
    for step in 1.. {
        sandbox.target.reset_to(&start);
        let Some(running) = Running::paused(&sandbox, "select b", step) else { break };
        let edited: Vec<_> = paths
            .iter()
            .filter(|path| sandbox.target.path(path).parent().unwrap().is_dir())
            .collect();
        for path in &edited {
            let text = std::fs::read_to_string(sandbox.target.path(path)).unwrap_or_default();
            let rest = text.trim_start_matches('{');
            sandbox.target.write(path, format!("{{\"precious\": 1, {rest}"));
        }
        let ran = running.finish();
        match ran.code {
            Some(0) => assert!(sandbox.target.read("AGENTS.md").ends_with('b'), "{ran}"),
            Some(4) => drop(sandbox.ok("recover-operation")),
            _ => assert_eq!(ran.code, Some(3), "{ran}"),
        }
        assert!(!sandbox.target.has(PI_LOCK), "{ran}");
        sandbox.ok("prune --keep 0");
        sandbox.ok("backup");
        for path in edited {
            assert!(a_slot_has(&sandbox, path, "precious"), "{path} is lost: step {step}, {ran}");
        }
    }
}

#[test]
fn an_edit_to_a_replaced_file_is_never_lost() {
    no_edit_is_lost(&["AGENTS.md"]);
}

#[test]
fn an_edit_to_the_settings_is_never_lost() {
    no_edit_is_lost(&["settings.json"]);
}

#[test]
fn an_edit_is_not_lost_when_another_makes_the_change_start_over() {
    no_edit_is_lost(&["AGENTS.md", "settings.json"]);
}

#[test]
fn a_file_added_to_a_folder_that_goes_is_never_lost() {
    no_edit_is_lost(&["skills/x/notes.md"]);
}

/// Edits `path` after a switch has scanned it, and kills the switch once it has moved the edit away.
fn killed_with_an_edit_aside(sandbox: &Sandbox, path: &str) {
    let mut running = Running::start(sandbox.command(&["select", "b"]).env(FAULT, "walk:1"));
    running.next_notice();
    running.walk_until(|| sandbox.target.folder(RECORDS).has("journal.json"));
    sandbox.target.write(path, "precious");
    running.walk_until(|| !sandbox.target.has(path) || sandbox.target.read(path) != "precious");
    running.0.kill().unwrap();
    running.finish();
}

#[test]
fn an_edit_that_a_killed_change_had_moved_aside_is_never_lost() {
    // One is replaced, and the other removed.
    for path in ["AGENTS.md", "skills/x/SKILL.md"] {
        let sandbox = lived_in(&["install a"]);
        let old = sandbox.target.surface();
        killed_with_an_edit_aside(&sandbox, path);
        sandbox.target.write("AGENTS.md", "edited after the crash");
        let notice = format!("{path} was edited while the change ran; a slot would hold");
        sandbox.ok("recover-operation --dry-run").says(&notice);
        assert_eq!(sandbox.json("recover-operation")["rescued"][0]["path"], path);
        assert_eq!(sandbox.target.surface(), old);
        sandbox.ok("prune --keep 0");
        assert!(a_slot_has(&sandbox, path, "precious"));
        assert!(a_slot_has(&sandbox, "AGENTS.md", "edited after the crash"));
    }
}

#[test]
fn saving_an_edit_that_was_moved_aside_can_be_stopped() {
    let sandbox = lived_in(&["install a"]);
    let old = sandbox.target.surface();
    killed_with_an_edit_aside(&sandbox, "AGENTS.md");
    for kind in ["kill", "full"] {
        at_every_step(&sandbox, kind, "recover-operation", |ran| {
            sandbox.ok("recover-operation");
            assert_eq!(sandbox.target.surface(), old, "{ran}");
            sandbox.ok("prune --keep 0");
            assert!(a_slot_has(&sandbox, "AGENTS.md", "precious"), "{ran}");
        });
    }
}

#[test]
fn a_change_waits_for_pi_and_keeps_what_pi_wrote() {
    let sandbox = lived_in(&["install a"]);
    sandbox.target.mkdir(PI_LOCK);
    let running = Running::waiting(&sandbox, "select b");
    assert_eq!(sandbox.target.read("AGENTS.md"), "a");
    sandbox.target.write("settings.json", r#"{"theme": "a", "fromPi": 1}"#).remove(PI_LOCK);
    running.finish().exits(0);
    assert_eq!(sandbox.target.read("settings.json"), r#"{"theme": "b", "fromPi": 1}"#);
    assert!(!sandbox.target.has(PI_LOCK));
}

#[test]
fn pis_lock_is_cleared_when_stale_and_left_alone_when_not_needed() {
    let sandbox = lived_in(&["install a"]);
    sandbox.target.mkdir(PI_LOCK).write("AGENTS.md", "drift");
    sandbox.ok("reinstall").never_says("Waiting");
    let lock = std::fs::File::open(sandbox.target.path(PI_LOCK)).unwrap();
    lock.set_modified(SystemTime::now() - Duration::from_secs(11)).unwrap();
    sandbox.ok("select b").never_says("Waiting");
    assert!(!sandbox.target.has(PI_LOCK));
}

#[test]
fn a_default_restore_means_the_slot_that_was_newest_when_it_was_asked_for() {
    let sandbox = lived_in(&["install a"]);
    let first = Running::paused(&sandbox, "select b", 5).unwrap();
    let second = Running::waiting(&sandbox, "restore --json");
    first.finish().exits(0);
    assert_eq!(second.finish().exits(0).json()["restored_from"], "slot-000000000001");
    assert_eq!(sandbox.target.read("AGENTS.md"), "mine");
}

#[test]
fn a_reader_waits_and_never_sees_half_a_change() {
    let sandbox = lived_in(&["install a"]);
    let change = Running::paused(&sandbox, "select b", 30).unwrap();
    let reader = Running::waiting(&sandbox, "status");
    change.finish().exits(0);
    reader.finish().exits(0).says("Setup:  b").says("Drift:  none");
}

#[test]
fn many_commands_at_once_take_turns_even_on_a_missing_target() {
    for _ in 0..10 {
        let sandbox = with_two_setups();
        let lines = ["install a", "install b", "install baseline"].repeat(2);
        let start = |line: &&str| Running::start(&mut sandbox.command(&words(line)));
        let all: Vec<_> = lines.iter().map(start).collect();
        let ended: Vec<_> = all.into_iter().map(|running| running.finish().exits(0)).collect();
        let slots = sandbox.target.folder(RECORDS).folder("slots").snapshot().len();
        assert_eq!(slots, ended.iter().filter(|ran| ran.has("Undo")).count());
        sandbox.ok("diff --exact --exit-code");
        sandbox.ok("remove");
        assert_eq!(sandbox.target.surface(), [].into());
    }
}

#[test]
fn a_first_install_that_is_overtaken_plans_again() {
    let sandbox = with_two_setups();
    for step in 1..=3 {
        sandbox.target.remove("");
        let first = Running::paused(&sandbox, "install a", step).unwrap();
        sandbox.ok("install b");
        first.finish().exits(0).says("from b to a");
        sandbox.ok("remove");
        assert_eq!(sandbox.target.surface(), [].into());
    }
}
