"""We take over targets that the real pi-setup-system 0.0.95 made."""

import hashlib
import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from rig.stp import compile_bundle
from rig.trees import RECORDS, snapshot, write_setup, write_tree

OLD_STATE = "NDDEV-PI-PROVIDER.json"
MINE = {
    "AGENTS.md": "# Mine\n",
    "settings.json": '{"theme":"mine","defaultProjectTrust":"never"}',
    "skills/mine/SKILL.md": "Mine.\n",
}
FIRST = {"AGENTS.md": "# First", "settings.json": '{"quietStartup":true}', "skills/a/run.sh": "a"}
SECOND = {"AGENTS.md": "# Second\n", "prompts/review.md": "Review.\n"}
REGION = ":::begin-ai-stp\nUse ai-stp.\n:::end-ai-stp\n"


@pytest.fixture
def ours(cli, target):
    return lambda *args, **options: cli.json(*args, "--target", target, **options)


@pytest.fixture
def old(old_provider, target):
    write_tree(target, MINE)
    return lambda *args: old_provider(*args, "--target", target)


@pytest.fixture
def old_consumer(consumer, old_provider):
    return replace(consumer, provider=old_provider.path.resolve())


def surface(target):
    return snapshot(target, ignoring=(RECORDS, OLD_STATE))


def slot(number):
    return f"slot-{number:012}"


def test_a_target_of_its_commands(old, ours, consumer, target):
    old("install", "baseline")
    with_baseline = surface(target)
    old("select", "full-auto")
    old("hold", "--backup", slot(2), "--reason", "known good")
    found, old_slots = surface(target), snapshot(target / RECORDS / "backups")
    old_state = (target / OLD_STATE).read_bytes()

    assert f"adopt --target {target}" in ours("select", "minimal", status=3)["detail"]
    assert consumer.status()["provider_state"]["found_schema"] == 4
    adopted = ours("adopt")

    assert adopted["files"] == {"AGENTS.md": "intact", "settings.json": "intact"}
    assert (adopted["setup_id"], adopted["warnings"]) == ("full-auto", [])
    assert surface(target) == found
    assert snapshot(target / RECORDS / "backups") == old_slots
    assert (target / RECORDS / "adopted" / OLD_STATE).read_bytes() == old_state
    status = consumer.status()
    assert (status["setup_stable_id"], status["drift_state"]) == ("full-auto", "clean")
    holds = [(row["backup_ref"], row["hold_reason"]) for row in status["backups"]]
    assert holds[1:] == [(slot(2), "known good"), (slot(1), None)]

    ours("restore", "--backup", slot(2))
    assert surface(target) == with_baseline
    assert consumer.status()["setup_stable_id"] == "baseline"
    ours("restore", "--backup", adopted["backup_ref"])
    ours("remove")
    assert (target / "AGENTS.md").read_text() == MINE["AGENTS.md"]
    assert json.loads((target / "settings.json").read_text()) == json.loads(MINE["settings.json"])


def test_a_partial_slot_is_never_taken_for_complete(old, ours, consumer, target):
    before = surface(target)
    old("install", "baseline")
    assert not (target / RECORDS / "backups" / slot(1) / "payload/skills").exists()
    ours("adopt")

    assert "native_snapshot" not in consumer.status()["backups"][-1]
    consumer.perform("restore", slot=slot(1))

    assert surface(target) == before


def test_a_target_of_the_protocol(old, old_consumer, ours, consumer, target, tmp_path):
    first = compile_bundle(tmp_path / "first.bin", FIRST)
    second = compile_bundle(tmp_path / "second.bin", SECOND)
    (target / "AGENTS.md").chmod(0o600)
    (target / "themes").mkdir()
    states = {}
    for operation, bundle in ("install", first), ("replace", second), ("backup", None):
        before = surface(target)
        states[old_consumer.perform(operation, bundle)] = before
    was = old_consumer.status()

    ours("adopt")

    now = consumer.status()
    for key in "setup_stable_id", "setup_version", "bundle_digest", "written_paths":
        assert now[key] == was[key], key
    for row, old_row in zip(now["backups"][1:], was["backups"], strict=True):
        for listed in row, old_row:
            listed["native_snapshot"].pop("base_root", None)
            del listed["native_snapshot"]["excluded"]
        assert row == old_row
        plan = consumer.order("restore", slot=row["backup_ref"]).plan().artifact
        assert plan["native_capture"]["restore_digest"] == old_row["native_snapshot"]["digest"]
    for name, before in states.items():
        consumer.perform("restore", slot=name)
        assert surface(target) == before
    consumer.perform("restore", slot=slot(2))
    assert consumer.status()["bundle_digest"] == first.bundle_digest


def test_a_patched_target_keeps_its_setup_and_region(
    old, old_consumer, ours, consumer, target, tmp_path
):
    first = compile_bundle(tmp_path / "first.bin", FIRST)
    old_consumer.perform("install", first)
    setup = old_consumer.status()["setup_stable_id"]
    for section in REGION.replace("Use", "Try"), REGION:
        old_consumer.perform("patch_instruction_region", section=section)
    assert old_consumer.status()["setup_stable_id"] is None

    adopted = ours("adopt")

    assert (adopted["setup_id"], adopted["warnings"]) == (setup, [])
    assert set(adopted["files"].values()) == {"intact"}
    assert consumer.status()["bundle_digest"] == first.bundle_digest
    consumer.perform("remove")
    assert (target / "AGENTS.md").read_text() == MINE["AGENTS.md"] + REGION


def test_a_shared_root_stays_shared(old_consumer, consumer, cli, home, tmp_path):
    root = write_tree(home / ".agents", {"skills/theirs/SKILL.md": "Old.\n"})
    bundle = compile_bundle(tmp_path / "skill.bin", {"skills/a/SKILL.md": "a"}, "user_root")
    first = replace(old_consumer, target=root, scope="user_root").perform("install", bundle)
    cli("adopt", "--target", root)
    write_tree(root, {"skills/theirs/SKILL.md": "New.\n"})

    replace(consumer, target=root, scope="user_root").perform("restore", slot=first)

    assert [path.name for path in (root / "skills").iterdir()] == ["theirs"]
    assert (root / "skills/theirs/SKILL.md").read_text() == "New.\n"


def test_bad_slots_are_named_and_never_restored(old, old_consumer, ours, target):
    old("install", "baseline")
    for setup in "full-auto", "minimal", "baseline":
        old("select", setup)
    old_consumer.perform("backup")
    slots = target / RECORDS / "backups"
    (slots / slot(2) / "payload/AGENTS.md").write_text("Rot.\n")
    (slots / slot(3) / "payload/AGENTS.md").unlink()
    (slots / slot(4) / "slot.json").unlink()
    shutil.rmtree(slots / slot(5) / "payload/skills")

    warnings = ours("adopt")["warnings"]

    assert [warning.split()[0] for warning in warnings] == [slot(n) for n in (2, 3, 4, 5)]
    found = surface(target)
    for number in 2, 3, 4, 5:
        ours("restore", "--backup", slot(number), status=3)
    assert surface(target) == found
    ours("restore", "--backup", slot(1))


def test_a_stamp_that_it_had_adopted(old, ours, target):
    digest = hashlib.sha256(MINE["skills/mine/SKILL.md"].encode()).hexdigest()
    stamp = {"schema_version": 1, "product_name": "nddev-pi-app", "build_version": "0.1.0"}
    stamp |= {"setup_id": "older", "canonical_target": str(target)}
    stamp["managed_files"] = {"skills/mine/SKILL.md": digest}
    write_tree(target, {"NDDEV-PI-SETUP.json": stamp})
    old("adopt")

    adopted = ours("adopt")

    assert (adopted["setup_id"], adopted["files"]) == ("older", {"skills/mine/SKILL.md": "intact"})
    ours("remove")
    assert set(surface(target)) == {"AGENTS.md", "settings.json"}


def test_a_change_that_was_killed(old, old_provider, ours, target, tmp_path):
    old("install", "baseline")
    before = surface(target)
    files = {f"skills/s{n}/SKILL.md": f"{n}\n" for n in range(500)}
    catalog = write_setup(tmp_path / "catalog/large", files | {"AGENTS.md": "# Large\n"}).parent
    old_provider = old_provider.with_env(PI_SETUP_SYSTEM_SETUP_CATALOG=str(catalog))
    argv = old_provider.argv("select", "large", "--target", target)
    with subprocess.Popen(argv, env=old_provider.env) as selecting:
        while not any(target.glob("skills/s*/SKILL.md")):
            assert selecting.poll() is None
        selecting.kill()
    assert (target / RECORDS / "journal.json").exists()
    found = surface(target)

    adopted = ours("adopt")

    assert "was interrupted" in adopted["warnings"][0]
    assert surface(target) == found
    ours("restore", "--backup", slot(2))
    assert before.items() <= surface(target).items()
    assert any(target.glob("skills/s*/SKILL.md")) and "stay" in adopted["warnings"][0]
    ours("remove")
    assert (target / "AGENTS.md").read_text() == MINE["AGENTS.md"]


def test_a_project_is_left_to_it(old_consumer, cli, home):
    project = write_tree(home / "project", {"AGENTS.md": "# Ours\n", ".pi/skills/a/SKILL.md": "a"})
    replace(old_consumer, target=project, scope="project").perform("backup")
    before = snapshot(project, ignoring=())

    assert "is a project" in cli("adopt", "--target", project, status=3).stderr
    assert snapshot(project, ignoring=()) == before
