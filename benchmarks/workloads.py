"""What is measured. A workload takes a fresh trial and a scale for its job count, and returns figures."""

import statistics
import time
from collections.abc import Callable, Collection

from benchmarks import bodies
from benchmarks.producer import send_in_bulk, send_paced, send_singly
from benchmarks.trial import Trial

Figures = dict[str, float]
Workload = Callable[[Trial, float], Figures]

DRAIN = "Drain (jobs/s)"
DISPATCH = "Dispatch (jobs/s)"
BULK_DISPATCH = "Bulk dispatch (jobs/s)"
PICKUP_P50 = "Pickup p50 (ms)"
PICKUP_P99 = "Pickup p99 (ms)"
MEMORY = "Idle memory (MB)"
ASYNC_WAITS = "Async waits (jobs/s)"
BLOCKING_WAITS = "Blocking waits (jobs/s)"
CPU_JOBS = "CPU jobs (jobs/s)"

TASKS = 200  # in each worker
THREADS = 50


def drain(trial: Trial, scale: float) -> Figures:
    return {DRAIN: drain_rate(trial, round(30_000 * scale * trial.share))}


def dispatch(trial: Trial, scale: float) -> Figures:
    return {DISPATCH: _sending_rate(trial, send_singly, round(5_000 * scale * trial.share))}


def bulk_dispatch(trial: Trial, scale: float) -> Figures:
    return {BULK_DISPATCH: _sending_rate(trial, send_in_bulk, round(50_000 * scale))}


def pickup(trial: Trial, scale: float) -> Figures:
    trial.start_workers()
    trial.warm_up()
    sent = trial.send(send_paced, round(250 * scale), 0.02)
    starts = trial.finish()
    waits = [(starts[number] - moment) * 1000 for number, moment in sent.items()]
    percentiles = statistics.quantiles(waits, n=100, method="inclusive")
    return {PICKUP_P50: percentiles[49], PICKUP_P99: percentiles[98]}


def short_pickup(trial: Trial, scale: float) -> Figures:
    """Enough jobs for the median alone."""
    return {PICKUP_P50: pickup(trial, 0.3 * scale)[PICKUP_P50]}


def memory(trial: Trial, scale: float) -> Figures:
    trial.start_workers()
    trial.warm_up()
    trial.end_application()  # or it would take a share of the libraries' pages
    time.sleep(1)
    processes = [process for program in trial.programs for process in program.tree()]
    return {MEMORY: sum(process.memory_full_info().pss for process in processes) / 1e6}


def async_waits(trial: Trial, scale: float) -> Figures:
    trial.configure(bodies.async_wait, TASKS)
    return {ASYNC_WAITS: _working_rate(trial, round(12_000 * scale), bodies.WAIT)}


def blocking_waits(trial: Trial, scale: float) -> Figures:
    trial.configure(bodies.blocking_wait, THREADS)
    return {BLOCKING_WAITS: _working_rate(trial, round(3_000 * scale), bodies.WAIT)}


def cpu_jobs(trial: Trial, scale: float) -> Figures:
    trial.configure(bodies.compute)
    return {CPU_JOBS: _working_rate(trial, round(400 * scale), bodies.COMPUTE)}


def drain_rate(trial: Trial, count: int, *job: object) -> float:
    trial.send(send_in_bulk, count, *job)
    return stored_drain_rate(trial)


def stored_drain_rate(trial: Trial) -> float:
    trial.start_workers()
    return rate_of(trial.finish().values())


def rate_of(starts: Collection[float]) -> float:
    return (len(starts) - 1) / (max(starts) - min(starts))


def _working_rate(trial: Trial, count: int, duration: float) -> float:
    trial.send(send_in_bulk, count)
    trial.start_workers()
    ends = trial.finish().values()  # these jobs write their record last
    return count / (max(ends) - min(ends) + duration)


def _sending_rate(trial: Trial, action: Callable[..., float], count: int) -> float:
    trial.send(action, 1)  # connects
    seconds = trial.send(action, count)
    trial.start_workers()  # only to prove that the jobs were stored
    trial.finish()
    return count / seconds
