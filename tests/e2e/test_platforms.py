"""The shipped binaries through install, select, restore and recovery, wherever they can run.

Emulated platforms need PI_SETUP_SYSTEM_E2E_ALL_TARGETS=1 and a release that has them.
"""

import itertools
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from rig import tools
from rig.program import Program
from rig.release import LINUX
from rig.trees import snapshot, write_setup, write_tree
from rig.wine import windows_path, wine_in

emulated = pytest.mark.skipif(
    not os.environ.get("PI_SETUP_SYSTEM_E2E_ALL_TARGETS"), reason="see scripts/check-release.sh"
)
DEEP = "skills/deep/" + "/".join(["a-long-folder-name"] * 16) + "/ünï code.md"


@pytest.fixture
def root(tmp_path):
    """Holds the binary, two setups and the target, and nothing of a system."""
    root = tmp_path / "root"
    first = {"AGENTS.md": "first\r\n", "settings.json": {"theme": "dark"}, DEEP: "deep\n"}
    write_setup(root / "first", first | {"prompts/both.md": "first\n"})
    second = {"settings.json": {"theme": "light"}, "skills/new/SKILL.md": "new\n"}
    write_setup(root / "second", second | {"prompts/both.md": "second\n"})
    write_tree(root / "my agent", {"AGENTS.md": "mine\n", "settings.json": {"own": 1}})
    return root


def launcher(program, before, spell):
    """Runs `program` with the words `before`, and each path as `spell` gives it."""

    def run(*args, status=0):
        words = (spell(arg) if isinstance(arg, Path) else arg for arg in args)
        return program(*before, *words, status=status)

    return run


@pytest.fixture
def in_empty_chroot(release, root, home):
    chroot = Program.at_home(Path(shutil.which("chroot", path="/usr/sbin:/usr/bin")), home)
    binary = release.unpack_binary(LINUX, root)
    return launcher(chroot, [root, f"/{binary.name}"], lambda path: f"/{path.relative_to(root)}")


@pytest.fixture
def under_qemu(release, root, home):
    qemu = Program.at_home(tools.program("qemu", "qemu-aarch64-static"), home)
    return launcher(qemu, [release.unpack_binary("aarch64-unknown-linux-musl", root)], str)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with wine_in(tmp_path_factory.mktemp("wine")) as wine:
        yield wine


@pytest.fixture
def under_wine(release, root, wine):
    return launcher(wine, [release.unpack_binary("x86_64-pc-windows-gnullvm", root)], windows_path)


@pytest.fixture(
    params=[
        pytest.param("in_empty_chroot", marks=pytest.mark.root),
        pytest.param("under_qemu", marks=emulated),
        pytest.param("under_wine", marks=emulated),
    ]
)
def shipped(request):
    return request.getfixturevalue(request.param)


def test_install_select_restore_and_remove(shipped, root):
    target = root / "my agent"
    own = snapshot(target)
    shipped("install", root / "first", "--target", target)
    first = snapshot(target)
    assert (target / DEEP).read_text() == "deep\n"
    assert json.loads((target / "settings.json").read_text()) == {"own": 1, "theme": "dark"}

    shipped("select", root / "second", "--target", target)
    assert (target / "AGENTS.md").read_text() == "mine\n"
    assert (target / "prompts/both.md").read_text() == "second\n"
    assert not (target / "skills/deep").exists()

    shipped("restore", "--target", target)
    assert snapshot(target) == first
    shipped("diff", "--exit-code", "--target", target)
    shipped("remove", "--target", target)
    assert snapshot(target) == own


def test_check_and_save_find_each_file_once(shipped, root):
    target = root / "my agent"
    assert "AGENTS" not in shipped("check", "--target", target).stdout
    shipped("save", "saved", "--target", target, "--catalog", root / "catalog")
    assert sorted(snapshot(root / "catalog/saved/home")) == ["AGENTS.md", "settings.json"]


def test_an_edit_that_keeps_size_and_time_is_drift(shipped, root):
    target = root / "my agent"
    shipped("install", root / "first", "--target", target)
    time.sleep(0.1)
    # By now the file is old enough for the stat cache.
    shipped("backup", "--target", target)
    edited = target / "prompts/both.md"
    before = edited.stat()
    edited.write_text("FIRST\n")
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "+FIRST" in shipped("diff", "--exit-code", "--target", target, status=1).stdout


def test_recovery_of_a_change_that_was_killed_halfway(shipped, root, cli, killed_at):
    """A release has no failure points, so the debug build leaves the target interrupted."""
    target = root / "my agent"
    cli("install", root / "first", "--target", target)
    before = snapshot(target)
    for step in itertools.count(1):
        killed_at(step)("select", root / "second", "--target", target, status=137)
        if snapshot(target) != before:
            break
        cli("recover-operation", "--target", target)

    assert "recover-operation" in shipped("remove", "--target", target, status=4).stderr
    shipped("recover-operation", "--target", target)
    assert snapshot(target) == before
    shipped("select", root / "second", "--target", target)
