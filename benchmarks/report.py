"""A suite's results as Markdown."""

from collections.abc import Sequence
from statistics import median

from benchmarks.suite import Results, Suite, Target

ABSENT = "-"


def markdown(suite: Suite, results: Results) -> str:
    figures = list(dict.fromkeys(figure for _, figure in results.samples))
    measured = {system for system, _ in results.samples}
    figure_rows = [
        [system.name, *(_summary(results.samples.get((system, figure), [])) for figure in figures)]
        for system in suite.systems
        if system in measured
    ]
    target_rows = [_judge(target, results) for target in suite.targets]
    parts = [
        _table(["System", *figures], figure_rows),
        _table(["System", "Figure", "Against", "Target", "Ratio", "Result"], target_rows),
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
    more_is_better = target.bound == "at least"
    best = max if more_is_better else min
    ratio = median(own) / best(map(median, rivals))
    met = ratio >= target.ratio if more_is_better else ratio <= target.ratio
    return [*row, f"{_number(ratio)}x", "met" if met else "**missed**"]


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
