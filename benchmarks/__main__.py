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
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Measure jobd beside its peers."
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--only", nargs="+", choices=systems, default=systems, metavar="SYSTEM", help=", ".join(systems)
    )
    parser.add_argument("--quick", action="store_true", help="one round, a fifth of the jobs: rough figures")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite named {unknown[0]!r} (choose from {', '.join(SUITES)})")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    rounds, scale = (1, 0.2) if arguments.quick else (3, 1.0)
    # pip compiled the peers; a process that has to compile its own source keeps more memory.
    for package in ("jobd", "benchmarks"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=2)
    method = "One quick round." if arguments.quick else f"Median and range of {rounds} rounds."
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {WORKERS} workers each. {method}")
    failed = False
    for name in arguments.suites or SUITES:
        results = suite.run(SUITES[name], arguments.only, rounds, scale)
        print(f"\n## {name}\n\n{report.markdown(SUITES[name], results)}", flush=True)
        failed |= bool(results.failed)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
