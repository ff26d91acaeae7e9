"""The Markdown tables of results."""

import os
import platform
import statistics
from collections.abc import Mapping

from harness import IMAGE, IN_PI, MB, OURS, Growth, Result, Row, Unit

RACE = ["Work", "Ours", "Memory", "Peers", "Ratio", "Goal"]
GROWTH = ["Command", "Command line", "Memory", "In the image", "In Pi"]
MISSED = "**missed**"


def conditions(scale: int) -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}, scale {scale}. Medians, with quartiles in brackets."
    )


def heading(row: Row | Growth) -> str:
    columns = RACE if isinstance(row, Row) else GROWTH
    return f"{cells(columns)}\n|{'---|' * len(columns)}"


def line(row: Row | Growth, with_quartiles: bool) -> str:
    return race_line(row, with_quartiles) if isinstance(row, Row) else growth_line(row)


def race_line(row: Row, with_quartiles: bool) -> str:
    def shown(result: Result) -> str:
        return figure(result.median, row.unit) + (spread(result) if with_quartiles else "")

    ours = row.results[OURS]
    peers = {name: result for name, result in row.results.items() if name != OURS}
    rival = row.against or min(peers, key=lambda name: peers[name].median, default="")
    ratio = peers[rival].median / ours.median if rival else None
    names = sorted(peers, key=lambda name: name != rival)
    is_rough = row.unit is Unit.SECONDS and len(ours.samples) < 3
    return cells(
        [
            row.work + (" †" if is_rough else ""),
            shown(ours),
            memory(ours),
            "; ".join(f"{name} {shown(peers[name])}" for name in names),
            f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 3 else 2}f}x" if ratio else "",
            ", ".join(
                goal if is_met else f"{goal} {MISSED}" for goal, is_met in goals(row, ratio).items()
            ),
        ]
    )


def goals(row: Row, ratio: float | None) -> Mapping[str, bool]:
    ours, met = row.results[OURS], {}
    if row.target and ratio:
        wanted = f"{row.target:g}x" if row.target >= 1 else f"within {1 / row.target:g}x"
        met[wanted] = ratio >= row.target
    if row.limit:
        met[f"under {figure(row.limit, row.unit)}"] = ours.median < row.limit
    if row.memory_limit and ours.peak_memory:
        met[f"under {row.memory_limit // MB} MB"] = ours.peak_memory < row.memory_limit
    return met


def growth_line(row: Growth) -> str:
    def both(interface: str) -> str:
        if interface not in row.usual:
            return ""
        usual, tenfold = (sizes[interface].median for sizes in (row.usual, row.tenfold))
        return f"{number(usual * 1000)} → {figure(tenfold, Unit.SECONDS)}"

    peaks = f"{memory(row.usual[OURS]).removesuffix(' MB')} → {memory(row.tenfold[OURS])}"
    return cells([row.work, both(OURS), peaks, both(IMAGE), both(IN_PI)])


def cells(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 10 else 1}f}"


def figure(value: float, unit: Unit) -> str:
    if unit is Unit.SECONDS:
        return f"{number(value * 1000)} ms"
    return f"{value:,.0f} bytes" if value < MB / 10 else f"{value / MB:.3g} MB"


def spread(result: Result) -> str:
    """Only times have several samples."""
    if len(result.samples) < 3:
        return ""
    low, _, high = statistics.quantiles(result.samples, method="inclusive")
    return f" ({number(low * 1000)} to {number(high * 1000)})"


def memory(result: Result) -> str:
    return f"{result.peak_memory / MB:.0f} MB" if result.peak_memory else ""
