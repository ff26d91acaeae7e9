"""Full disks, bind mounts and container layers."""

import itertools
import os
import random
import shutil

import pytest

from rig.mounts import blank_ext4, ext4, mounted, tmpfs
from rig.trees import RECORDS, snapshot, write_setup, write_tree

pytestmark = pytest.mark.root

CACHES = (f"{RECORDS}/stat-cache-1",)


def noise(seed, kibibytes):
    return random.Random(seed).randbytes(kibibytes << 10)


def setup_of(folder, name):
    home = {f"skills/{name}/{n}.bin": noise(f"{name}{n}", 16) for n in range(4)}
    return write_setup(folder / name, home | {"AGENTS.md": name, "settings.json": {"theme": name}})


def room(disk):
    found = os.statvfs(disk)
    return found.f_bfree, found.f_ffree


def fill_bytes(disk):
    """Fills the disk, and yields before giving back each further piece of it."""
    with (disk / "ballast").open("wb", buffering=0) as ballast:
        with pytest.raises(OSError, match="No space"):
            while True:
                ballast.write(bytes(4096))
        for size in range(ballast.tell(), 0, -4096):
            ballast.truncate(size)
            yield


def fill_inodes(disk):
    ballast = [disk / f"ballast-{n}" for n in range(room(disk)[1])]
    for path in ballast:
        path.touch()
    for path in ballast:
        yield
        path.unlink()


@pytest.mark.parametrize("fill", [fill_bytes, fill_inodes])
@pytest.mark.parametrize("command", ["install", "select", "restore"])
def test_a_full_disk_leaves_the_target_and_the_space_as_they_were(cli, tmp_path, command, fill):
    a, b = setup_of(tmp_path, "a"), setup_of(tmp_path, "b")
    with tmpfs(tmp_path / "disk", "size=1m,nr_inodes=100") as disk:
        target = write_tree(disk / "agent", {"AGENTS.md": noise(0, 40), "settings.json": {"x": 1}})
        for setup in {"install": [], "select": [a], "restore": [b, a]}[command]:
            cli("install", setup, "--target", target)
        line = [command, *([] if command == "restore" else [b]), "--target", target]
        old, refusals = snapshot(target, ignoring=CACHES), 0

        for _ in (filling := fill(disk)):
            before = room(disk)
            done = cli(*line, status=None)
            if done.returncode == 0:
                break
            refusals += 1
            assert (done.returncode, "No space" in done.stderr) == (3, True), done.stderr
            assert snapshot(target, ignoring=CACHES) == old
            assert room(disk) == before
        filling.close()

        assert refusals > 5
        cli("diff", b, "--exit-code", "--target", target)


def test_a_full_ext4_never_needs_recovery_and_prune_makes_room(cli, tmp_path):
    """Unlike tmpfs, ext4 needs a block for a directory, and allocates late."""
    a, b = setup_of(tmp_path, "a"), setup_of(tmp_path, "b")
    with ext4(tmp_path / "disk", blank_ext4(tmp_path, 4)) as disk:
        target = disk.root / "agent"
        cli("install", a, "--target", target)
        old = snapshot(target)
        for _ in (filling := fill_bytes(disk.root)):
            done = cli("select", b, "--target", target, status=None)
            if done.returncode == 0:
                break
            assert (done.returncode, "No space" in done.stderr) == (3, True), done.stderr
            assert snapshot(target) == old
        filling.close()
        cli("diff", b, "--exit-code", "--target", target)

        next(filling := fill_bytes(disk.root))
        before = room(disk.root)
        cli("prune", "--keep", "0", "--target", target)
        assert room(disk.root) > before
        filling.close()


def test_recovery_on_a_disk_that_is_still_full(cli, killed_at, tmp_path):
    a, b = setup_of(tmp_path, "a"), setup_of(tmp_path, "b")
    with tmpfs(tmp_path / "disk", "size=1m") as disk:
        target, endings = disk / "agent", []
        for step in itertools.count(1):
            shutil.rmtree(target, ignore_errors=True)
            cli("install", a, "--target", target)
            old = snapshot(target)
            if killed_at(step)("select", b, "--target", target, status=None).returncode == 0:
                break
            if not (target / RECORDS / "journal.json").exists():
                continue
            next(filling := fill_bytes(disk))
            done = cli("recover-operation", "--target", target, status=None)
            endings.append(done.returncode)
            filling.close()
            (disk / "ballast").unlink()
            if done.returncode:
                assert (done.returncode, "No space" in done.stderr) == (4, True), done.stderr
                cli("recover-operation", "--target", target)
            assert snapshot(target) == old
        # Where the change had only begun, its staged files are room enough.
        assert endings[:2] == [0, 0]


def test_a_bind_mounted_settings_file_is_refused_before_any_change(cli, target, tmp_path):
    with tmpfs(tmp_path / "host", "size=1m") as host:
        write_tree(host, {"settings.json": {"theme": "mine"}})
        write_tree(target, {"settings.json": "", "AGENTS.md": "mine"})
        with mounted(target / "settings.json", "--bind", host / "settings.json"):
            before = snapshot(target, ignoring=())
            for flags in ([], ["--exact"], ["--dry-run"]):
                refusal = cli("install", "baseline", *flags, "--target", target, status=3).stderr
                assert "settings.json is mounted separately" in refusal
                assert "mount the whole target" in refusal
            assert snapshot(target, ignoring=()) == before

            # A change that leaves that file alone goes through.
            cli("install", write_setup(tmp_path / "s", {"AGENTS.md": "s"}), "--target", target)
            cli("restore", "--target", target)
            assert snapshot(target) == before


def test_a_read_only_target_can_be_checked_but_not_changed(cli, tmp_path):
    with tmpfs(tmp_path / "host", "size=1m") as host:
        cli("install", "baseline", "--target", host)
        with mounted(tmp_path / "agent", "--bind", "-o", "ro", host) as target:
            cli("status", "--target", target)
            cli("diff", "--exit-code", "--target", target)
            refusal = cli("select", "full-auto", "--target", target, status=3).stderr
            assert "Read-only file system" in refusal


def test_a_target_from_an_image_layer_can_be_switched_and_restored(cli, tmp_path):
    a, b = setup_of(tmp_path, "a"), setup_of(tmp_path, "b")
    with tmpfs(tmp_path / "layers", "size=8m") as layers:
        lower = write_tree(layers / "lower/agent", {"AGENTS.md": "mine", "themes/x/y.json": {}})
        bare = snapshot(lower)
        cli("install", a, "--target", lower)
        built, image = snapshot(lower), snapshot(lower, ignoring=())
        options = ",".join(f"{name}dir={layers / name}" for name in ("lower", "upper", "work"))

        for first in (["select", b, "--exact"], ["remove"], ["prune", "--keep", "0"]):
            for name in ("upper", "work"):
                shutil.rmtree(layers / name, ignore_errors=True)
                (layers / name).mkdir()
            # As in Docker, a directory of the lower layer cannot be renamed.
            source = ["-t", "overlay", "-o", f"{options},redirect_dir=off", "overlay"]
            with mounted(layers / "merged", *source) as merged:
                target = merged / "agent"
                cli("diff", "--exit-code", "--target", target)
                cli(*first, "--target", target)
                if first[0] != "prune":
                    assert not (target / "skills/a").exists()
                    cli("restore", "--target", target)
                assert snapshot(target) == built
                cli("restore", "--backup", "1", "--target", target)
                assert snapshot(target) == bare

        assert snapshot(lower, ignoring=()) == image
