//! Records that an earlier release wrote stay readable. Never regenerate a fixture: add one.

use crate::common::{Folder, Item, RECORDS, Sandbox, Snapshot};

/// A user's files, then `install team` and `backup`. Only the records are left.
fn with_records_of_format_1() -> Sandbox {
    let sandbox = Sandbox::quick();
    let fixture =
        Folder(env!("CARGO_MANIFEST_DIR").into()).folder("tests/engine/fixtures/format-1");
    sandbox.target.folder(RECORDS).reset_to(&fixture.snapshot());
    sandbox
}

fn file(text: &str, mode: u32) -> Item {
    Item::File { bytes: text.into(), mode }
}

fn with(mut snapshot: Snapshot, items: &[(&str, Item)]) -> Snapshot {
    snapshot.extend(items.iter().map(|(path, item)| (path.to_string(), item.clone())));
    snapshot
}

fn own() -> Snapshot {
    let items = [
        ("AGENTS.md", file("mine\n", 0o600)),
        ("settings.json", file("{\"theme\": \"mine\", \"own\": 1}\n", 0o644)),
        ("skills", Item::Dir { mode: 0o755 }),
        ("skills/link", Item::Link("mine".into())),
        ("skills/mine", Item::Dir { mode: 0o755 }),
        ("skills/mine/run.sh", file("echo mine\n", 0o755)),
        ("themes", Item::Dir { mode: 0o755 }),
    ];
    with(Snapshot::new(), &items)
}

fn with_team() -> Snapshot {
    let items = [
        ("AGENTS.md", file("team\n", 0o600)),
        ("notes.json", file("{}\n", 0o644)),
        ("prompts", Item::Dir { mode: 0o755 }),
        ("prompts/review.md", file("review\n", 0o644)),
        ("settings.json", file("{\"theme\": \"team\", \"own\": 1}\n", 0o644)),
    ];
    with(own(), &items)
}

#[test]
fn slots_of_format_1_are_restored() {
    let sandbox = with_records_of_format_1();
    sandbox.ok("backups").says("with team");
    sandbox.ok("restore --backup 2");
    assert_eq!(sandbox.target.surface(), with_team());
    sandbox.ok("remove");
    assert_eq!(sandbox.target.surface(), own());
    sandbox.ok("install minimal --exact");
    sandbox.ok("prune --keep 0");
    sandbox.ok("restore --backup 1");
    assert_eq!(sandbox.target.surface(), own());
}

#[test]
fn claims_of_format_1_are_reinstalled() {
    let sandbox = with_records_of_format_1();
    assert_eq!(sandbox.json("reinstall")["setup_id"], "team");
    assert_eq!(sandbox.target.read("prompts/review.md"), "review\n");
}

#[test]
fn a_journal_of_format_1_is_recovered() {
    let sandbox = with_records_of_format_1();
    let records = sandbox.target.folder(RECORDS);
    std::fs::rename(records.path("slots/slot-000000000002.json"), records.path("journal.json"))
        .unwrap();
    sandbox.run("status").exits(4);
    sandbox.ok("recover-operation");
    assert_eq!(sandbox.target.surface(), with_team());
}
