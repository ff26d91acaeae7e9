"""Races our binary against another build of it, on the work of any case."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness import OURS, Bench, Case, Contender, Lap, Result, Row, sweep
from rig.build import build

GLIBC = "glibc"
# Ours may take a tenth longer.
TARGET = 1 / 1.1


@dataclass(frozen=True)
class TwoBuilds(Bench):
    """`binary` is a link, which points at each build in turn. The peers sit out."""

    builds: Mapping[str, Path]

    def race(self, contenders: Mapping[str, Contender], runs: int) -> dict[str, Result]:
        results = {name: Result() for name in self.builds}
        order = list(self.builds)
        self.use(OURS)
        contenders[OURS](Lap(0))
        number = 0
        for _ in range(self.runs or runs):
            for name in order:
                number += 1
                self.use(name)
                contenders[OURS](lap := Lap(number))
                results[name].samples.append(lap.seconds)
            order.reverse()
        return results

    def use(self, name: str) -> None:
        self.binary.unlink(missing_ok=True)
        self.binary.symlink_to(self.builds[name])


def against(rival: str, case: Case, bench: Bench) -> Iterator[Row]:
    """`rival` is a binary's path, or GLIBC for the shipped profile built by the stock toolchain."""
    path = build("dist") if rival == GLIBC else Path(rival).resolve()
    folder = bench.folder / "two-builds"
    folder.mkdir()
    builds = {OURS: bench.binary, rival: path}
    both = TwoBuilds(folder / "pi-setup-system", folder, bench.scale, bench.runs, builds)
    both.use(OURS)
    for row in case(both):
        if rival in row.results:
            yield Row(row.work, row.results, TARGET)
    sweep(folder)
    shutil.rmtree(folder)
