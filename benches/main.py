"""Measures the binary beside its peers, and prints a Markdown table.

A suite is a module in benches/suites/ with a list CASES of functions, each of which takes a
Bench and yields rows.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

import report
from builds import against
from harness import Bench, Case
from rig import CHECKOUT
from rig.build import build_shipped


def discover() -> dict[str, Case]:
    suites = sorted(path.stem for path in (CHECKOUT / "benches/suites").glob("[!_]*.py"))
    return {
        f"{suite}.{case.__name__}": case
        for suite in suites
        for case in importlib.import_module(f"suites.{suite}").CASES
    }


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def main() -> None:
    cases = discover()
    parser = argparse.ArgumentParser(
        prog="benches/run.sh",
        description="Measures the binary beside its peers, and prints a Markdown table.",
        epilog="cases: " + ", ".join(cases),
    )
    parser.add_argument("names", nargs="*", metavar="SUITE[.CASE]", help="default: all")
    parser.add_argument("--binary", type=Path, help="default: build the static binary we ship")
    parser.add_argument(
        "--against", metavar="glibc|FILE", help="race another build of ours, in the peers' place"
    )
    parser.add_argument("--scale", type=positive, default=1, help="multiplies counts of files")
    parser.add_argument("--runs", type=positive, help="timed runs (default: each case's own)")
    parser.add_argument(
        "--dir",
        type=Path,
        default=CHECKOUT / "target/bench",
        help="where to work; on a real disk, or flushes cost nothing (default: target/bench)",
    )
    options = parser.parse_args()

    chosen: dict[str, Case] = {} if options.names else cases
    for wanted in options.names:
        matches = {
            name: case for name, case in cases.items() if f"{name}.".startswith(f"{wanted}.")
        }
        if not matches:
            parser.error(f"there is no {wanted}; the cases are {', '.join(cases)}")
        chosen |= matches
    if options.binary and not options.binary.is_file():
        parser.error(f"{options.binary} is not a file")
    binary = (options.binary or build_shipped()).resolve()

    options.dir.mkdir(parents=True, exist_ok=True)
    print(report.heading(options.scale), flush=True)
    for case in chosen.values():
        with tempfile.TemporaryDirectory(dir=options.dir.resolve()) as folder:
            bench = Bench(binary, Path(folder), options.scale, options.runs)
            for row in against(options.against, case, bench) if options.against else case(bench):
                print(report.line(row), flush=True)


if __name__ == "__main__":
    main()
