"""`python -m tests.chaos STORE [--jobs N] [--faults N] [--seed N] ...` exits 1 if a promise was broken."""

import argparse
import contextlib
import dataclasses
import io
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.driver import Plan, run
from tests.conftest import STORES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("store", choices=STORES)
for field in dataclasses.fields(Plan)[1:]:
    how = {"action": "store_true"} if field.type is bool else {"type": field.type, "default": field.default}
    parser.add_argument(f"--{field.name.replace('_', '-')}", **how)
plan = Plan(**vars(parser.parse_args()))
folder = Path(tempfile.mkdtemp(prefix="jobd-chaos-"))
print(f"{plan}\nlogs, kept on failure: {folder}", flush=True)
with contextlib.redirect_stdout(io.StringIO()):  # the harness prints the end of each log
    report = run(plan, folder)
for name, value in dataclasses.asdict(report).items():
    print(f"{name}: {value}")
if breaches := report.breaches():
    sys.exit(f"broken: {breaches}")
shutil.rmtree(folder)
