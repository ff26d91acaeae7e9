"""The races that have a goal, on ten times the usual input."""

from collections.abc import Iterator
from dataclasses import replace

from harness import Bench, Case, Row
from suites import bak, engine, team


def enlarged(case: Case, runs: int) -> Case:
    def at_ten_times(bench: Bench) -> Iterator[Row]:
        for row in case(replace(bench, scale=bench.scale * 10, runs=bench.runs or runs)):
            # The limits on memory are set for the usual size.
            yield replace(row, memory_limit=None)

    at_ten_times.__name__ = case.__name__
    return at_ten_times


CASES: list[Case] = [
    enlarged(engine.large, 3),
    enlarged(engine.floor, 3),
    enlarged(engine.big_home, 3),
    enlarged(engine.backup_and_restore, 1),
    enlarged(team.save_and_check, 3),
    enlarged(bak.everyday, 3),
]
