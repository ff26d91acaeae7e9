"""`save` and `check`, beside `cp -r`."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import MB, OURS, Bench, Case, Lap, Row, require_same
from rig.samples import Samples
from rig.trees import snapshot, write_setup

WITHIN_TWICE = 0.5


def save_and_check(bench: Bench) -> Iterator[Row]:
    files = 2000 * bench.scale
    setup = write_setup(bench.folder / "team", Samples(6).home(files))
    home, cp, sync = (
        setup / "home",
        bench.at_home(Path("/bin/cp")),
        bench.at_home(Path("/bin/sync")),
    )
    content = snapshot(home)

    def copy(lap: Lap) -> None:
        shutil.rmtree(bench.folder / "copy", ignore_errors=True)
        lap.time(cp, "-r", home, bench.folder / "copy")

    def copy_and_flush(lap: Lap) -> None:
        shutil.rmtree(bench.folder / "copy", ignore_errors=True)
        script = 'cp -r "$0" "$1" && "$2" --file-system "$1"'
        lap.time(
            bench.at_home(Path("/bin/sh")), "-c", script, home, bench.folder / "copy", sync.path
        )

    def save(lap: Lap) -> None:
        catalog = bench.folder / "catalog"
        shutil.rmtree(catalog, ignore_errors=True)
        lap.time(bench.ours, "save", "team", "--target", home, "--catalog", catalog)
        require_same(OURS, snapshot(catalog / "team/home"), content)

    def check(lap: Lap) -> None:
        lap.time(bench.ours, "check", setup, "--strict")

    saves = bench.race({OURS: save, "cp -r": copy, "cp -r, flushed": copy_and_flush}, runs=7)
    yield Row(f"`save` {files:,} files, flushed", saves, WITHIN_TWICE, 64 * MB, against="cp -r")
    checks = bench.race({OURS: check, "cp -r": copy}, runs=7)
    yield Row(f"`check` {files:,} files", checks, WITHIN_TWICE, 64 * MB)


CASES: list[Case] = [save_and_check]
