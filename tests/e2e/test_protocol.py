"""The provider protocol, in ai-stp's sandbox and judged by ai-stp's own validators."""

import hashlib
import json
from dataclasses import replace

import pytest
from ai_stp_cli.application import initialize
from ai_stp_cli.errors import CliFailure
from ai_stp_cli.provider import protocol, protocol_v3
from ai_stp_foundation.provider_surfaces import provider_surface

from rig import CHECKOUT
from rig.stp import compile_bundle
from rig.trees import snapshot, write_tree

FIRST = {
    "AGENTS.md": "# First\n",
    "settings.json": '{"theme":"dark"}\n',
    "skills/demo/SKILL.md": "---\nname: demo\ndescription: A demo.\n---\n",
    "skills/demo/run.sh": "#!/bin/sh\n",
    "skills/demo/café 日本語.md": "Not ASCII.\n",
}
SECOND = {
    "AGENTS.md": "# Second\n",
    "prompts/review.md": "Review the change.\n",
    "extensions/demo/index.js": "export default function () {}\n",
}
NOT_OURS = {"auth.json": "{}\n", "sessions/one.jsonl": "{}\n", "notes.txt": "Mine.\n"}


@pytest.fixture
def first(tmp_path):
    return compile_bundle(tmp_path / "first.bin", FIRST)


@pytest.fixture
def second(tmp_path):
    return compile_bundle(tmp_path / "second.bin", SECOND)


def texts(folder):
    files = [name for name, entry in snapshot(folder).items() if entry.mode.startswith("-")]
    return {name: (folder / name).read_text() for name in files}


def test_the_kit_says_what_the_consumer_knows():
    kit = json.loads((CHECKOUT / "provider-kit/v3/manifest.json").read_text())
    states, v3 = kit["states"], protocol_v3

    assert kit["protocol_version"] == v3.VERSION
    assert set(v3.CORE_COMMANDS) <= set(kit["commands"]) <= set(v3.COMMANDS)
    assert v3.CORE_OPERATIONS <= set(kit["operations"]) <= set(v3.Operation)
    assert set(kit["plan_request_fields"]) <= v3.PLAN_REQUEST_FIELDS
    assert set(kit["status_request_fields"]) <= v3.STATUS_REQUEST_FIELDS
    assert set(states["reply"]) - set(protocol.STATE_MAP) == {"refused"}
    assert set(states["target"]) == set(v3.STATUS_STATES)
    assert set(states["cleanup"]) == v3.CLEANUP_STATES
    assert set(states["drift"]) == set(v3.DRIFT_STATES)
    journal = v3.STATUS_WIRE_SCHEMA["properties"]["journal"]["oneOf"][0]
    assert states["journal"] == journal["properties"]["phase"]["enum"]
    assert set(kit["reasons"]) >= v3.BUNDLE_REJECTIONS
    unlisted = set(kit["reasons"]) - v3.BUNDLE_REJECTIONS - set(v3.UnsupportedReason)
    assert unlisted == {"provider_unavailable", "recovery_required", "stale"}
    assert set(kit["profiles"]) == {"global", "user_root"}
    for scope, profile in kit["profiles"].items():
        pinned = provider_surface("pi", scope)
        assert profile["profile_id"] == pinned.profile_id
        assert profile["digest"] == pinned.profile_digest
        assert profile["bundle_formats"] == [pinned.bundle_format]


def test_round_trip(consumer, target, first, second):
    untouched = snapshot(write_tree(target, NOT_OURS), ignoring=())
    assert consumer.status()["state"] == "unmanaged"
    consumer.order("install", first).plan()
    assert snapshot(target, ignoring=()) == untouched

    consumer.perform("install", first)
    assert texts(target) == FIRST | NOT_OURS
    assert snapshot(target)["skills/demo/run.sh"].mode.startswith("-rwx")
    with_first = snapshot(target)
    before_replace = consumer.perform("replace", second)
    assert texts(target) == SECOND | NOT_OURS
    with_second, backup = snapshot(target), consumer.perform("backup")
    consumer.perform("restore", slot=before_replace)
    assert snapshot(target) == with_first
    consumer.perform("remove")
    assert snapshot(target) == untouched
    consumer.perform("restore", slot=backup)
    assert snapshot(target) == with_second

    settled = consumer.status()
    assert consumer.call("recover-operation")["recovered"] is False
    assert consumer.status() == settled


def test_an_edit_is_drift_and_makes_a_plan_stale(consumer, target, first, second):
    consumer.perform("install", first)
    order = consumer.order("replace", second)
    plan = order.plan()
    (target / "AGENTS.md").write_text("Edited.\n")

    assert consumer.status()["provider_state"]["drift_state"] == "local_drift"
    reply = consumer.call("apply-operation", *order.apply_arguments(plan))
    assert order.outcome(plan, reply) == "stale"
    assert texts(target) == FIRST | {"AGENTS.md": "Edited.\n"}

    drifted = consumer.perform("backup")
    consumer.perform("replace", second)
    consumer.perform("restore", slot=drifted)
    assert texts(target) == FIRST | {"AGENTS.md": "Edited.\n"}


def test_a_home_with_bin_links_is_captured_and_restored(consumer, target, first):
    write_tree(target, {"npm/node_modules/tool/cli.js": "", "extensions/x/index.js": ""})
    for folder, to in ("npm", "../tool/cli.js"), ("extensions/x", "../gone/cli.js"):
        (target / folder / "node_modules/.bin").mkdir(parents=True)
        (target / folder / "node_modules/.bin/tool").symlink_to(to)
    before = snapshot(target)

    slot = consumer.perform("install", first)
    (target / "npm/node_modules/.bin/tool").unlink()
    (target / "extensions/x/node_modules/.bin/tool").unlink()
    assert consumer.order("restore", slot=slot).plan().artifact["native_capture"]
    consumer.perform("restore", slot=slot)

    assert snapshot(target) == before


def test_the_region_is_what_the_consumer_would_splice(consumer, target, first, second):
    section = initialize.wrap_section(harness_id="pi")
    digest = "sha256:" + hashlib.sha256(section.encode()).hexdigest()
    consumer.perform("install", first)
    consumer.perform("patch_instruction_region", section=section)
    consumer.perform("replace", second)

    assert texts(target)["AGENTS.md"] == initialize.splice_section(SECOND["AGENTS.md"], section)
    assert consumer.status()["instruction_region"]["section_sha256"] == digest


def test_user_root_leaves_other_tools_their_skills(consumer, home, tmp_path):
    root = write_tree(home / ".agents", {"skills/theirs/SKILL.md": "Old.\n"})
    shared = replace(consumer, target=root, scope="user_root")
    ours = {"skills/ours/SKILL.md": "Ours.\n"}
    bundle = compile_bundle(tmp_path / "skill.bin", ours, "user_root")

    before_install = shared.perform("install", bundle)
    installed = shared.perform("backup")
    assert shared.order("restore", slot=before_install).plan().artifact["native_capture"]
    shared.perform("restore", slot=before_install)
    theirs = {"skills/theirs/SKILL.md": "New.\n", "skills/later/SKILL.md": "Later.\n"}
    write_tree(root, theirs)
    shared.perform("restore", slot=installed)
    assert texts(root) == theirs | ours
    with pytest.raises(CliFailure, match="refused"):
        replace(shared, scope="global").perform("restore", slot=installed)
    shared.perform("remove")
    assert texts(root) == theirs


def test_every_state_has_a_status_that_the_consumer_accepts(consumer, cli, target, killed_at):
    assert consumer.status()["state"] == "missing"
    cli("install", "baseline", "--target", target)
    cli("hold", "--backup", "1", "--target", target)
    write_tree(target, {"AGENTS.override.md": ""})
    assert consumer.status()["shadowed_by"]

    seen = set()
    for step in range(1, 100):
        if not killed_at(step)("select", "minimal", "--target", target, status=None).returncode:
            break
        seen.add(consumer.status()["cleanup_state"])
        consumer.call("recover-operation")
        cli("select", "baseline", "--target", target)
    assert seen >= {"required", "pending"}

    (target / ".pi-setup-system/slots/slot-000000000001.json").write_text("{")
    (target / ".pi-setup-system/state.json").write_text("{")
    assert consumer.status()["provider_state"]["readable"] is False
