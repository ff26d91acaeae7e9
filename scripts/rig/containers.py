"""A `docker` command for machines that have no Docker engine: podman, on storage of its own."""

import shlex
from pathlib import Path

from rig import tools
from rig.program import Program


def docker_in(folder: Path, home: Path) -> Program:
    """It never pulls, and its containers have no network unless they ask for the host's."""
    programs = tools.folder("podman") / "bin"
    podman = [
        *(programs / "podman", "--runtime", programs / "runc", "--storage-driver", "vfs"),
        *("--root", folder / "root", "--runroot", folder / "run", "--tmpdir", folder / "tmp"),
        *("--cgroup-manager", "cgroupfs", "--events-backend", "none"),
    ]
    # Podman's default limits can be above this machine's hard ones.
    limits = "--ulimit nofile=1024:1024 --ulimit nproc=1024:1024"
    script = folder / "bin/docker"
    script.parent.mkdir(parents=True)
    script.write_text(f"""#!/bin/sh
command=$1
shift
case $command in
    run) set -- --pull=never --network none {limits} "$@" ;;
    build) set -- --pull-never --isolation chroot "$@" ;;
esac
exec {shlex.join(map(str, podman))} "$command" "$@"
""")
    script.chmod(0o755)
    return Program.at_home(script, home).with_env(PATH=f"{script.parent}:/usr/bin:/bin:/usr/sbin")
