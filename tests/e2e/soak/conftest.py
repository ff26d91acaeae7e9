"""Random kills and power cuts, a few for each feature. docs/format.md says how to run thousands."""

import math
import os
from collections import Counter

import pytest

from rig.mounts import tmpfs
from rig.soak import CUT, KILL, LATE_CUT, Soak

FEATURES = 10
KILLS = int(os.environ.get("PI_SETUP_SYSTEM_SOAK", "30"))
SEED = os.environ.get("PI_SETUP_SYSTEM_SOAK_SEED", "1")


@pytest.fixture(params=["as-built", "without-flushes"])
def endure(request, tmp_path):
    """`endure(Scenario, *more)` plays `Scenario(soak, aside, *more)`.

    A second run skips every flush and must fail, which shows that the scenario can see a loss.
    """
    feature = request.node.originalname.removeprefix("test_")

    def endure(scenario, *more):
        def play(soak):
            soak.run(lambda aside: scenario(soak, aside, *more))

        if request.param == "as-built":
            kills = math.ceil(KILLS / FEATURES)
            play(soak := Soak(scratch, f"{feature} {SEED}", kills, math.ceil(kills / 10)))
            request.node.user_properties.append(("soak", (feature, dict(soak.counts))))
        else:
            soak = Soak(scratch, feature, kills=0, cuts=10)
            soak.skips_flush, soak.late_cut_share = lambda _: True, 1
            with pytest.raises(AssertionError) as loss:
                play(soak)
            assert soak.counts, loss.value

    with tmpfs(tmp_path / "scratch", "size=256m") as scratch:
        yield endure


def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.getreports("passed")
    rows = [row for report in passed for name, row in report.user_properties if name == "soak"]
    total = sum((Counter(counts) for _, counts in rows), Counter())
    for feature, counts in [*rows, (f"{len(rows)} of {FEATURES} features", total)] if rows else []:
        cells = (f"{counts.get(fault, 0):6} {fault}" for fault in (KILL, CUT, LATE_CUT))
        terminalreporter.line(f"{feature:20}{''.join(cells)}")
