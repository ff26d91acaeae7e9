"""Every command through every interface, on the usual input and on ten times as much."""

from harness import AtBothSizes
from suites.growth.sessions import sessions
from suites.growth.setups import setups
from suites.growth.software import kits, releases
from suites.growth.workflows import workflows

CASES = [AtBothSizes(case) for case in (setups, kits, releases, sessions, workflows)]
