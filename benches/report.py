"""The Markdown table of results."""

import os
import platform
import statistics

from harness import MB, OURS, Result, Row, Unit

COLUMNS = ["Work", "Ours", "Our peak memory", "Peers", "Ratio", "Target", "Met"]


def heading(scale: int) -> str:
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f}, scale {scale}. Medians, with quartiles in brackets.\n"
        "The ratio is the best peer's figure, or the named one's, over ours.\n\n"
        f"{cells(COLUMNS)}\n{cells(['---'] * len(COLUMNS))}"
    )


def line(row: Row) -> str:
    ours = row.results[OURS]
    peers = {name: result for name, result in row.results.items() if name != OURS}
    rival = row.against or min(peers, key=lambda name: peers[name].median, default=None)
    ratio = peers[rival].median / ours.median if rival else None

    targets: dict[str, bool] = {}
    if row.target and ratio:
        wanted = f"{row.target:g}x" if row.target >= 1 else f"within {1 / row.target:g}x"
        targets[wanted] = ratio >= row.target
    if row.limit:
        targets[f"under {figure(Result([row.limit]), row.unit)}"] = ours.median < row.limit
    if row.memory_limit and ours.peak_memory:
        targets[f"under {row.memory_limit // MB} MB"] = ours.peak_memory < row.memory_limit
    missed = [target for target, is_met in targets.items() if not is_met]
    verdict = f"**no** ({', '.join(missed)})" if missed else "yes"

    described = (
        ", ".join(filter(None, [f"{name} {figure(result, row.unit)}", memory(result)]))
        for name, result in peers.items()
    )
    return cells(
        [
            row.work,
            figure(ours, row.unit),
            memory(ours),
            "; ".join(described),
            f"{ratio:.2f}x {rival}" if ratio else "",
            ", ".join(targets),
            verdict if targets else "",
        ]
    )


def cells(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def figure(result: Result, unit: Unit) -> str:
    factor, symbol = (1000, "ms") if unit is Unit.SECONDS else (1 / MB, "MB")
    if unit is Unit.BYTES and result.median < MB / 10:
        factor, symbol = 1, "bytes"

    def number(value: float) -> str:
        return f"{value * factor:,.{0 if value * factor >= 100 else 1}f}"

    text = f"{number(result.median)} {symbol}"
    if len(result.samples) < 3:
        return text
    low, _, high = statistics.quantiles(result.samples, method="inclusive")
    return f"{text} ({number(low)} to {number(high)})"


def memory(result: Result) -> str:
    return f"{result.peak_memory / MB:.0f} MB" if result.peak_memory else ""
