"""Real Pi and real packages from the registry, through the commands of docs/fleets.md."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from rig import guides, tools
from rig.pi import Pi
from rig.software import PACKAGES, online
from rig.trees import snapshot, write_setup, write_tree


@pytest.fixture
def home():
    """In memory if there is room: flushing and deleting Pi's files takes most of the time."""
    roomy = shutil.disk_usage("/dev/shm").free > 2 << 30
    runnable = not os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC
    with TemporaryDirectory(dir="/dev/shm" if roomy and runnable else None) as folder:
        yield Path(folder)


@pytest.fixture
def isolated(cli, home):
    """`isolated(program)` has no network but a loopback that is down, and Node but no npm."""
    folder = home / "path"
    folder.mkdir()
    for program in (tools.program("node"), cli.path):
        (folder / program.name).symlink_to(program)
    unshare = shutil.which("unshare")

    def isolated(program, *arguments):
        wrapper = folder / f"isolated-{program.path.name}"
        words = shlex.join([unshare, "--net", *program.argv(*arguments)])
        wrapper.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        wrapper.chmod(0o755)
        return replace(program, path=wrapper).with_env(PATH=folder, TMPDIR=home)

    return isolated


@pytest.mark.root
def test_the_fleet_guide(cli, isolated, home, target, model):
    lock, fetch, provision, check, relock, update, roll_back = guides.blocks("docs/fleets.md")
    prefix = home / ".local/pi"
    pi = Pi(isolated(cli, "launch", "--target", target, "--prefix", prefix, "--"))

    def offline(script):
        return isolated(guides.shell(cli))("-euc", script).stdout

    def runs(version):
        assert pi.run("--version").strip() == version
        assert set(PACKAGES.values()) <= pi.commands().keys()

    assert "protobufjs" in guides.run(online(cli), lock + fetch)
    assert "://" not in (home / "fleet/setup.lock.json").read_text()
    assert offline(provision + check).count("Installed") == 2
    runs("1.10.0")
    assert offline(provision).count("Nothing to do") == 2

    guides.run(online(cli), relock)
    offline(update)
    runs("1.11.0")
    # The model listens outside the namespace, so this turn goes through bin/pi, with no PATH.
    write_tree(target, {"models.json": model.models_json()})
    direct = Pi(replace(cli, path=prefix / "bin/pi").with_env(PATH="", TMPDIR=home))
    assert "bash" in direct.turn(model).tools

    assert "* 1.10.0" in offline(roll_back)
    runs("1.10.0")
    offline(check)


def test_a_locked_package_is_the_tree_that_npm_installs(cli, home, target):
    source = "npm:pi-mcp-adapter@2.36.0"
    setup = write_setup(home / "team", {"settings.json": {"packages": [source]}})
    online(cli)("lock", setup)
    online(cli)("install", setup, "--target", target)
    npm = online(replace(cli, path=tools.program("node", "npm")))
    npm("install", source[4:], "--prefix", home / "npm", "--ignore-scripts", "--legacy-peer-deps")

    def files(root):
        found = snapshot(root / "node_modules", (".bin", ".package-lock.json"))
        # npm renames .gitignore as it unpacks.
        return {name: it[1] for name, it in found.items() if it[1] and not name.endswith("ignore")}

    ours = files(target / "packages/npm/pi-mcp-adapter")
    assert len(ours) > 1000
    assert ours == files(home / "npm")
