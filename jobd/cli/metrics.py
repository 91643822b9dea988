"""Figures over time."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from typer import BadParameter, Option

from jobd.cli import output
from jobd.cli.command import AsJson, duration_option
from jobd.cli.filters import Queue
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.units import show_seconds
from jobd.ops.metrics import LONGEST_WINDOW, OUTCOMES, Metrics
from jobd.ops.prometheus import Prometheus

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 15


def metrics(
    target: Target,
    window: Annotated[float | None, duration_option("How far back to look. Default: 1h.")] = None,
    queue: Queue = None,
    prometheus: Annotated[bool, Option("--prometheus", help="Print Prometheus's text format.")] = False,
    json: AsJson = False,
) -> None:
    """Show the fleet's throughput, wait and run times, and errors."""
    operator = Operator(target)
    if prometheus:
        if json or queue is not None or window is not None:
            raise BadParameter("--prometheus goes without --json, --queue and --window")
        return output.say(operator.ask(Prometheus()).rstrip("\n"))
    window = 3600 if window is None else window
    if not 0 < window <= LONGEST_WINDOW:
        raise BadParameter(f"--window must be more than 0, and at most {show_seconds(LONGEST_WINDOW)}")
    report = operator.ask(Metrics(window, queue))
    if json:
        return output.as_json(report | {"store": operator.store_label})
    _print_tables(report)
    if exits := report["worker_exits"]:
        output.say(f"Worker exits:   {output.tally(exits)}")
    if memory := report["worker_memory"]:
        output.say("Largest worker: " + ", ".join(f"{name} {_size(size)}" for name, size in memory.items()))
    output.say(f"Store size:     {_size(report['store_size'])}")
    output.say(f"The last {show_seconds(window)} in {operator.store_label}.", "dim")


def sparkline(values: Sequence[float | None]) -> str:
    """Each mark is the highest of its stretch, and a dot is nothing at all."""
    stride = math.ceil(len(values) / _WIDTH)
    peaks = [max(value or 0 for value in values[at : at + stride]) for at in range(0, len(values), stride)]
    return "".join(_BARS[math.ceil(peak / max(peaks) * len(_BARS)) - 1] if peak else "·" for peak in peaks)


def _print_tables(report: dict[str, Any]) -> None:
    queues, jobs = report["queues"], report["jobs"]
    if not queues:
        return output.say("No figures yet.\n")
    output.table(
        ["QUEUE", "PER MIN", "THROUGHPUT", "WAIT P50", "P95", "P99", "OLDEST READY"],
        [
            [
                name,
                f"{queue['per_minute']:,.1f}",
                sparkline(queue["series"]["succeeded"]),
                *map(_time, queue["wait"].values()),
                sparkline(queue["series"]["oldest_age"]),
            ]
            for name, queue in queues.items()
        ],
    )
    output.say()
    if jobs:
        output.table(
            ["JOB", "QUEUE", *map(str.upper, OUTCOMES), "RUN P50", "P95", "P99"],
            [
                [
                    job["job"],
                    job["queue"],
                    *(f"{job[count]:,}" for count in OUTCOMES),
                    *map(_time, job["run"].values()),
                ]
                for job in jobs
            ],
        )
        output.say()
    if errors := [[job["job"], job["queue"], output.tally(job["errors"])] for job in jobs if job["errors"]]:
        output.table(["JOB", "QUEUE", "ERRORS"], errors)
        output.say()


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g}ms"
    return f"{seconds:.3g}s" if seconds < 120 else output.age(seconds)


def _size(size: int) -> str:
    return f"{size / 2**20:,.1f} MB"
