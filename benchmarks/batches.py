"""What workflows cost: a batch beside the plain drain of the same size, and importing jobd."""

import subprocess
import sys
from statistics import median

from benchmarks.lanes import SIZE
from benchmarks.producer import send_as_batch
from benchmarks.trial import Trial
from benchmarks.workloads import Figures, stored_drain_rate

BATCH = "Batch (jobs/s)"
IMPORT = "Import (ms)"

_TIMED_IMPORT = "from time import perf_counter as now; began = now(); import jobd; print(now() - began)"


def batch(trial: Trial, scale: float) -> Figures:
    """The last job is the batch's `then`, so the time includes the hand-over."""
    trial.send(send_as_batch, round(SIZE * scale) + 1)
    return {BATCH: stored_drain_rate(trial)}


def import_time(trial: Trial, scale: float) -> Figures:
    seconds = [float(subprocess.check_output([sys.executable, "-c", _TIMED_IMPORT])) for _ in range(5)]
    return {IMPORT: median(seconds) * 1000}
