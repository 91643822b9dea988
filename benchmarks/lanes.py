"""Workloads for jobd's lanes, on any store. The drains that are compared are of one size."""

import time

from benchmarks.processes import TrialError
from benchmarks.producer import discard_startable, send_in_bulk
from benchmarks.scenarios import longest_wait
from benchmarks.trial import Trial
from benchmarks.workloads import DRAIN, Figures, drain_rate

ONE_JOB_EACH = "Lanes of one job (jobs/s)"
ORDERED = "One ordered lane (jobs/s)"
BEHIND_FULL_LANE = "Behind a full lane (ms)"
BESIDE_DELAYED = "Beside delayed lanes (jobs/s)"
BESIDE_RATED = "Beside rate-held lanes (jobs/s)"
IDLE_DELAYED = "Idle with delayed lanes (% CPU)"
IDLE_RATED = "Idle with rate-held lanes (% CPU)"

SIZE = 100_000
SPARE = 150_000
IDLE_SECONDS = 4


def plain(trial: Trial, scale: float) -> Figures:
    return {DRAIN: drain_rate(trial, round(SIZE * scale))}


def one_job_each(trial: Trial, scale: float) -> Figures:
    return {ONE_JOB_EACH: drain_rate(trial, round(SIZE * scale), "in_own_lane")}


def ordered(trial: Trial, scale: float) -> Figures:
    return {ORDERED: drain_rate(trial, round(500 * scale), "in_order")}


def behind_full_lane(trial: Trial, scale: float) -> Figures:
    trial.send(send_in_bulk, round(SIZE * scale) + SPARE, lane="full")
    return {BEHIND_FULL_LANE: longest_wait(trial, SPARE, lane="other")}


def beside_delayed(trial: Trial, scale: float) -> Figures:
    count = round(SIZE * scale)
    _fill_lanes(trial, count, delay="1h")
    return {BESIDE_DELAYED: drain_rate(trial, count), IDLE_DELAYED: idle_cpu(trial)}


def beside_rated(trial: Trial, scale: float) -> Figures:
    count = round(SIZE * scale)
    for _ in range(2):
        _fill_lanes(trial, count, rate="1/h")
    if (started := trial.ask(discard_startable)) != count:
        raise TrialError(f"{count} lanes with a rate of 1/h started {started} jobs")
    return {BESIDE_RATED: drain_rate(trial, count), IDLE_RATED: idle_cpu(trial)}


def _fill_lanes(trial: Trial, count: int, **options: str) -> None:
    """One job for each lane. Their numbers are negative, so the trial fails if any runs."""
    trial.ask(send_in_bulk, range(-count, 0), "in_own_lane", **options)


def idle_cpu(trial: Trial) -> float:
    """The daemon's, in percent of a core."""
    [daemon] = trial.programs
    time.sleep(0.5)  # for the last outcomes and log lines
    began, before = time.monotonic(), daemon.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    share = (daemon.cpu_seconds() - before) / (time.monotonic() - began)
    trial.finish()
    return 100 * share
