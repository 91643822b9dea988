"""A suite's results as Markdown."""

from collections.abc import Sequence
from statistics import median

from benchmarks.suite import Limit, Results, Suite, Target

ABSENT = "-"
MOST_COLUMNS = 6  # of figures: more than this go down the page


def markdown(suite: Suite, results: Results) -> str:
    figures = list(dict.fromkeys(figure for _, figure in results.samples))
    measured = {system for system, _ in results.samples}
    figure_rows = [
        [system.name, *(_summary(results.samples.get((system, figure), [])) for figure in figures)]
        for system in suite.systems
        if system in measured
    ]
    grid = [["System", *figures], *figure_rows]
    if len(figures) > MOST_COLUMNS:
        grid = [list(column) for column in zip(*grid, strict=True)]
        grid[0][0] = "Figure"
    target_rows = [
        _judge_limit(each, results) if isinstance(each, Limit) else _judge(each, results)
        for each in suite.targets
    ]
    parts = [
        _table(grid[0], grid[1:]),
        _table(["System", "Figure", "Against", "Target", "Measured", "Result"], target_rows),
        *sorted(f"Failed: {system.name} at {workload.__name__}." for system, workload in results.failed),
    ]
    return "\n\n".join(parts)


def _judge(target: Target, results: Results) -> list[str]:
    against = ", ".join(rival.name for rival in target.rivals)
    if target.rival_figure:
        against += f": {target.rival_figure}"
    row = [target.system.name, target.figure, against, f"{target.bound} {target.ratio:g}x"]
    own = results.samples.get((target.system, target.figure))
    rivals = [
        results.samples.get((rival, target.rival_figure or target.figure), []) for rival in target.rivals
    ]
    if not own or not all(rivals):
        return [*row, ABSENT, "not measured"]
    best = max if target.bound == "at least" else min
    ratio = median(own) / best(map(median, rivals))
    return [*row, f"{_number(ratio)}x", _verdict(ratio, target.bound, target.ratio)]


def _judge_limit(limit: Limit, results: Results) -> list[str]:
    row = [limit.system.name, limit.figure, ABSENT, f"{limit.bound} {_number(limit.value)}"]
    if not (samples := results.samples.get((limit.system, limit.figure))):
        return [*row, ABSENT, "not measured"]
    value = limit.of_rounds(samples)
    return [*row, f"{_number(value)} ({limit.of_rounds.__name__})", _verdict(value, limit.bound, limit.value)]


def _verdict(value: float, bound: str, goal: float) -> str:
    met = value >= goal if bound == "at least" else value <= goal
    return "met" if met else "**missed**"


def _summary(samples: Sequence[float]) -> str:
    if not samples:
        return ABSENT
    spread = f" ({_number(min(samples))} to {_number(max(samples))})" if len(samples) > 1 else ""
    return _number(median(samples)) + spread


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [header, rule, *rows])
