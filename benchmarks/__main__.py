"""The command line: python -m benchmarks."""

import argparse
import compileall
import os
import platform
import sys
from pathlib import Path

from benchmarks import report, suite
from benchmarks.catalog import SUITES
from benchmarks.trial import WORKERS


def parse_arguments() -> argparse.Namespace:
    systems = sorted({system.name for each in SUITES.values() for system in each.systems})
    workloads = sorted({workload.__name__ for each in SUITES.values() for workload in each.workloads})
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Measure jobd beside its peers."
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=systems + workloads,
        default=[],
        metavar="NAME",
        help=f"systems: {', '.join(systems)}; workloads: {', '.join(workloads)}",
    )
    parser.add_argument("--quick", action="store_true", help="a fifth of the jobs: rough figures")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: 5, or 1 with --quick")
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite named {unknown[0]!r} (choose from {', '.join(SUITES)})")
    only = set(arguments.only)
    parts = {
        name: SUITES[name].only(only & set(systems), only & set(workloads))
        for name in arguments.suites or SUITES
    }
    arguments.suites = {name: part for name, part in parts.items() if part.workloads}
    if not arguments.suites:
        parser.error("--only leaves nothing to measure in these suites")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    rounds, scale = arguments.rounds, 0.2 if arguments.quick else 1.0
    # pip compiled the peers; a process that has to compile its own source keeps more memory.
    for package in ("jobd", "benchmarks"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=2)
    method = f"Median and range of {rounds} rounds." if rounds > 1 else "One round."
    if arguments.quick:
        method += " Quick, so the figures are rough."
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {WORKERS} workers each. {method}")
    failed = False
    for name, part in arguments.suites.items():
        results = suite.run(part, rounds, scale)
        print(f"\n## {name}\n\n{report.markdown(part, results)}", flush=True)
        failed |= bool(results.failed)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
