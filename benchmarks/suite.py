"""The shape of a suite, and its running in interleaved rounds."""

import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from benchmarks.trial import System, Trial
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Target:
    """A bound on the ratio of a system's figure to the best of its rivals'."""

    system: System
    figure: str
    bound: Literal["at least", "at most"]
    ratio: float
    rivals: Sequence[System]
    rival_figure: str | None = None  # when it isn't the same figure


@dataclass(frozen=True)
class Limit:
    """A bound on a system's figure itself."""

    system: System
    figure: str
    bound: Literal["at least", "at most"]
    value: float
    of_rounds: Callable[[Sequence[float]], float] = median  # `max` for what must never happen


@dataclass(frozen=True)
class Suite:
    workloads: Mapping[Workload, Sequence[System]]
    targets: Sequence[Target | Limit]

    @property
    def systems(self) -> list[System]:
        return list(dict.fromkeys(system for systems in self.workloads.values() for system in systems))

    def only(self, names: Collection[str], workloads: Collection[str]) -> "Suite":
        """The part with these systems and workloads. Naming none of a kind keeps all of it."""
        chosen = {
            workload: [system for system in systems if not names or system.name in names]
            for workload, systems in self.workloads.items()
            if not workloads or workload.__name__ in workloads
        }
        return Suite(
            {workload: systems for workload, systems in chosen.items() if systems},
            [target for target in self.targets if not names or target.system.name in names],
        )


@dataclass
class Results:
    samples: dict[tuple[System, str], list[float]] = field(default_factory=dict)  # by system and figure
    failed: set[tuple[System, Workload]] = field(default_factory=set)


def run(suite: Suite, rounds: int, scale: float) -> Results:
    """The systems take turns at each workload, so that noise meets them all."""
    results = Results()
    for turn in range(rounds):
        for workload, systems in suite.workloads.items():
            first = turn % len(systems)
            for system in [*systems[first:], *systems[:first]]:
                if (system, workload) not in results.failed:
                    print(f"round {turn + 1}/{rounds}: {workload.__name__}, {system.name}", file=sys.stderr)
                    _measure(system, workload, scale, results)
    return results


def _measure(system: System, workload: Workload, scale: float, results: Results) -> None:
    try:
        with ExitStack() as cleanup:
            figures = workload(Trial(system, cleanup), scale)
    except Exception:  # any library's error: the other systems' figures are still worth having
        traceback.print_exc()
        results.failed.add((system, workload))
    else:
        for figure, value in figures.items():
            results.samples.setdefault((system, figure), []).append(value)
