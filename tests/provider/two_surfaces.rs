//! People's commands and the protocol work on one target, in any order.

use serde_json::json;

use crate::bundle::Bundle;
use crate::consumer::{Consumer, sandbox};

const FILES: [(&str, &str); 3] =
    [("AGENTS.md", "wire\n"), ("settings.json", r#"{"theme":"dark"}"#), ("prompts/a.md", "a\n")];

#[test]
fn a_person_can_diff_reinstall_and_restore_what_came_over_the_wire() {
    let sandbox = sandbox();
    sandbox.target.write_all(&[("AGENTS.md", "mine\n"), ("settings.json", r#"{"mine": 1.50}"#)]);
    let (before, bundle) = (sandbox.target.surface(), Bundle::new("wire", &FILES).write(&sandbox));
    let slot = sandbox.order("install").of(&bundle).perform();
    let installed = sandbox.target.surface();
    std::fs::remove_file(bundle.get("--bundle")).unwrap();

    sandbox.target.write("AGENTS.md", "edited\n").remove("prompts");
    sandbox.run("diff --exit-code").exits(1).says("edited");
    sandbox.ok("reinstall");
    assert_eq!(sandbox.target.surface(), installed);
    let status = sandbox.status();
    assert_eq!(status["bundle_digest"], bundle.get("--bundle-digest"));
    assert_eq!(status["provider_plan_digest"], json!(null));

    sandbox.ok(&format!("restore --backup {}", slot.as_str().unwrap()));
    assert_eq!(sandbox.target.surface(), before);
}

#[test]
fn the_protocol_can_replace_restore_and_remove_what_a_person_installed() {
    let sandbox = sandbox();
    sandbox.setup("local", &[("AGENTS.md", "local\n"), ("mcp.json", r#"{"mcpServers":{"a":{}}}"#)]);
    sandbox.ok("install local");
    let (local, slot) = (sandbox.target.surface(), sandbox.json("backup")["backup_ref"].take());
    assert_eq!(sandbox.status()["written_paths"], json!(["AGENTS.md", "mcp.json"]));

    sandbox.order("replace").of(&Bundle::new("wire", &FILES).write(&sandbox)).perform();
    assert!(!sandbox.target.has("mcp.json"));
    sandbox.restore(&slot).perform();
    assert_eq!(sandbox.target.surface(), local);
    assert_eq!(sandbox.status()["setup_stable_id"], "local");
    sandbox.order("remove").perform();
    assert_eq!(sandbox.target.surface(), [].into());
}

#[test]
fn the_target_digest_covers_the_claims_and_the_capture_the_whole_surface() {
    let sandbox = sandbox();
    sandbox.order("install").of(&Bundle::new("wire", &FILES).write(&sandbox)).perform();
    let digests = || {
        let mut plan = sandbox.order("backup").plan();
        (plan["expected_target_digest"].take(), plan["native_capture"]["current_digest"].take())
    };
    for (path, text, moves) in [
        ("auth.json", "{}", (false, false)),
        ("prompts/mine.md", "mine", (false, true)),
        ("settings.json", r#"{"lastChangelogVersion": "1", "theme": "dark"}"#, (false, true)),
        ("settings.json", r#"{"theme": "light"}"#, (true, true)),
        ("prompts/a.md", "edited", (true, true)),
    ] {
        let before = digests();
        sandbox.target.write(path, text);
        let after = digests();
        assert_eq!((after.0 != before.0, after.1 != before.1), moves, "{path}: {text}");
    }
}

#[test]
fn a_protocol_backup_moves_the_recorded_identity_and_never_the_claims() {
    let sandbox = sandbox();
    sandbox.order("install").of(&Bundle::new("wire", &FILES).write(&sandbox)).perform();
    sandbox.target.write_all(&[("AGENTS.md", "edited\n"), ("prompts/mine.md", "mine")]);
    let drift = || sandbox.status()["provider_state"]["drift_state"].take();
    sandbox.ok("backup");
    assert_eq!(drift(), "local_drift");

    sandbox.order("backup").perform();
    assert_eq!(drift(), "clean");
    sandbox.run("diff --exit-code").exits(1);
    sandbox.ok("reinstall");
    assert_eq!((drift(), sandbox.target.read("AGENTS.md")), ("clean".into(), "wire\n".into()));
    sandbox.order("remove").perform();
    assert_eq!(Vec::from_iter(sandbox.target.surface().keys()), ["prompts", "prompts/mine.md"]);
}
