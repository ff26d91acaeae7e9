"""After a power cut, a target is the old one or the new one, and a reported change is there.

PI_SETUP_SYSTEM_SOAK=N adds N kills and power cuts at random moments.
"""

import os
import random
import subprocess
import time
from collections import Counter
from contextlib import closing

import pytest

from rig.mounts import blank_ext4, ext4, tmpfs
from rig.trees import RECORDS, snapshot, write_setup, write_tree

pytestmark = pytest.mark.root

OWN = {"AGENTS.md": "mine", "settings.json": {"theme": "mine", "own": 1}}


@pytest.fixture
def scratch(tmp_path):
    with tmpfs(tmp_path / "scratch", "size=256m") as scratch:
        yield scratch


def write_catalog(catalog, prompts):
    """A few files are flushed one by one, and many all at once, so there are setups of each."""
    for name in ("a", "b"):
        home = {"AGENTS.md": name, "settings.json": {"theme": name}}
        home[f"skills/{name}/SKILL.md"] = name
        write_setup(catalog / name, home)
        many = {f"prompts/{n % 2}/{n}.md": f"{name} {n}\n" * 300 for n in range(prompts)}
        write_setup(catalog / f"many-{name}", home | many)


@pytest.fixture
def cli(cli, tmp_path):
    write_catalog(tmp_path / "catalog", prompts=10)
    return cli.with_env(PI_SETUP_SYSTEM_SETUP_CATALOG=tmp_path / "catalog")


def agent(disk):
    return disk.root / "home/agent"


def run(cli, disk, line, status=0):
    return cli(*line.split(), "--target", agent(disk), status=status)


def image_after(cli, scratch, own, lines, mebibytes=4):
    with ext4(scratch / "disk", blank_ext4(scratch, mebibytes)) as disk:
        if own:
            write_tree(agent(disk), own)
        for line in lines:
            run(cli, disk, line)
    return disk.image.read_bytes()


def cuts(cli, scratch, image, line, *, commits_metadata):
    """Yields each different image that a cut during `line` leaves, and whether it had succeeded."""
    # With one worker, nothing else runs while a step waits.
    walker = cli.with_env(PI_SETUP_SYSTEM_FAULT="walk:1", RAYON_NUM_THREADS="1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with ext4(scratch / "disk", image) as disk:
        argv = walker.argv(*line.split(), "--target", agent(disk))
        with subprocess.Popen(argv, env=walker.env, bufsize=0, **pipes) as process:
            earlier = None
            for notice in process.stderr:
                if not notice.startswith(b"fault:"):
                    continue
                if commits_metadata:
                    disk.commit_metadata()
                if (left := disk.cut_power()) != earlier:
                    yield (earlier := left), False
                process.stdin.write(b"\n")
        assert process.returncode == 0
        yield disk.cut_power(), True


@pytest.mark.parametrize("commits_metadata", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize(
    ("own", "earlier", "line"),
    [
        ({}, [], "install a"),
        (OWN, ["install a"], "select b"),
        (OWN, ["install many-a"], "select many-b"),
        (OWN, ["install a"], "remove"),
        (OWN, ["install many-a", "select b"], "restore"),
    ],
    ids=["install", "select", "select-many", "remove", "restore"],
)
@pytest.mark.usefixtures("killed_at")
def test_a_cut_at_every_step(cli, scratch, own, earlier, line, commits_metadata):
    start = image_after(cli, scratch, own, earlier)
    with ext4(scratch / "disk", start) as disk:
        old = snapshot(agent(disk))
        run(cli, disk, line)
        new = snapshot(agent(disk))
    bare = snapshot(write_tree(scratch / "bare", own))
    outcomes = Counter()

    with closing(cuts(cli, scratch, start, line, commits_metadata=commits_metadata)) as images:
        for image, has_succeeded in images:
            with ext4(scratch / "rebooted", image) as disk:
                if has_succeeded:
                    assert snapshot(agent(disk)) == new
                    run(cli, disk, "diff --exit-code" if line != "remove" else "status")
                elif agent(disk).exists():
                    run(cli, disk, "recover-operation")
                found = snapshot(agent(disk))
                assert found in (old, new)
                outcomes["new" if found == new else "old"] += 1
                # These read the claims, the displaced originals and the slots.
                if found == new:
                    run(cli, disk, "restore")
                    assert snapshot(agent(disk)) == old
                if earlier:
                    run(cli, disk, "remove")
                    assert snapshot(agent(disk)) == bare

    assert outcomes["old"] > 1
    assert outcomes["new"] > 1


@pytest.mark.parametrize("commits_metadata", [False, True], ids=["idle", "busy"])
@pytest.mark.usefixtures("killed_at")
def test_a_cut_during_recovery(cli, scratch, commits_metadata):
    start = image_after(cli, scratch, OWN, ["install a"])
    with ext4(scratch / "disk", start) as disk:
        old = snapshot(agent(disk))
    with closing(cuts(cli, scratch, start, "select b", commits_metadata=True)) as images:
        for image, _ in images:
            with ext4(scratch / "rebooted", image) as disk:
                if (agent(disk) / "AGENTS.md").read_text() == "b":
                    write_tree(agent(disk), {"SYSTEM.md": "written after the cut"})
                    break
    half_done = disk.image.read_bytes()

    line = "recover-operation"
    with closing(cuts(cli, scratch, half_done, line, commits_metadata=commits_metadata)) as images:
        for image, has_succeeded in images:
            with ext4(scratch / "rebooted", image) as disk:
                run(cli, disk, "status" if has_succeeded else line)
                assert snapshot(agent(disk)) == old
                slots = cli.json("backups", "--target", agent(disk))["backups"]
                holder = next(slot for slot in slots[2:] if slot["held"])
                run(cli, disk, f"restore --backup {holder['backup_ref']}")
                assert (agent(disk) / "SYSTEM.md").read_text() == "written after the cut"


@pytest.mark.usefixtures("killed_at")
def test_a_cut_during_prune_leaves_every_remaining_slot_whole(cli, scratch):
    lines = ["install a", "select many-a", "select b", "backup"]
    start = image_after(cli, scratch, OWN, lines)
    with closing(cuts(cli, scratch, start, "prune --keep 1", commits_metadata=True)) as images:
        for image, has_succeeded in images:
            with ext4(scratch / "rebooted", image) as disk:
                slots = sorted(path.stem for path in (agent(disk) / RECORDS / "slots").iterdir())
                assert len(slots) == 2 or not has_succeeded
                for slot in reversed(slots):
                    run(cli, disk, f"restore --backup {slot}")
                assert (agent(disk) / "AGENTS.md").read_text() == "mine"


def test_a_reported_backup_and_hold_are_there(cli, scratch):
    with ext4(scratch / "disk", image_after(cli, scratch, {}, [])) as disk:
        saved = snapshot(write_tree(agent(disk), OWN))
        run(cli, disk, "backup")
        run(cli, disk, "hold --backup 1")
        image = disk.cut_power()
    with ext4(scratch / "rebooted", image) as disk:
        # Nobody flushed the user's files, which shows that a cut loses such data.
        assert snapshot(agent(disk)) != saved
        run(cli, disk, "prune --keep 0")
        run(cli, disk, "restore --backup 1")
        assert snapshot(agent(disk)) == saved


@pytest.mark.skipif("PI_SETUP_SYSTEM_SOAK" not in os.environ, reason="set PI_SETUP_SYSTEM_SOAK")
@pytest.mark.timeout(0)
def test_soak(cli, scratch, tmp_path):
    write_catalog(tmp_path / "catalog", prompts=100)
    chance, outcomes = random.Random(1), Counter()
    lines = ["install a", "install b", "install many-a", "install many-b", "remove"]
    states, durations = {}, {}
    with ext4(scratch / "disk", image_after(cli, scratch, OWN, [], 16)) as disk:
        for line in lines:
            started = time.monotonic()
            run(cli, disk, line)
            durations[line], states[line] = time.monotonic() - started, snapshot(agent(disk))
    image, current = disk.image.read_bytes(), "remove"

    def kill_at_random(disk, line, duration):
        argv = cli.argv(*line.split(), "--target", agent(disk))
        with subprocess.Popen(argv, env=cli.env, stdout=subprocess.DEVNULL) as process:
            # Until then it only reads.
            while process.poll() is None and not any((agent(disk) / RECORDS).glob("transaction-*")):
                time.sleep(0.001)
            time.sleep(chance.uniform(0, duration / 2))
            process.kill()
        assert process.returncode in (0, -9)
        return process.returncode == 0

    for _ in range(int(os.environ["PI_SETUP_SYSTEM_SOAK"])):
        line = chance.choice([line for line in lines if line != current])
        kind = chance.choice(["kill", "cut", "busy cut"])
        with ext4(scratch / "disk", image) as disk:
            has_succeeded = kill_at_random(disk, line, durations[line])
            if chance.random() < 0.3:
                kill_at_random(disk, "recover-operation", durations[line])
            if kind == "busy cut":
                disk.commit_metadata()
            image = disk.cut_power()
        # Unmounting flushes everything, which is what a mere kill comes to.
        with ext4(scratch / "disk", disk.image.read_bytes() if kind == "kill" else image) as disk:
            was_interrupted = run(cli, disk, "status", status=None).returncode == 4
            run(cli, disk, "recover-operation")
            found = snapshot(agent(disk))
            assert found == states[line] or (found == states[current] and not has_succeeded)
            current = line if found == states[line] else current
            assert "Nothing to do" in run(cli, disk, current).stdout
            run(cli, disk, "prune --keep 3")
            outcomes[kind, "interrupted" if was_interrupted else "settled"] += 1
        image = disk.image.read_bytes()
    print(sorted(outcomes.items()))
