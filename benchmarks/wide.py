"""jobd's plain drain with one thing varied at a time, and what it costs to leave it idle or look at it."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from benchmarks.lanes import idle_cpu
from benchmarks.producer import send_in_bulk, send_singly, send_typed, send_with_text
from benchmarks.scenarios import wait_for_failures
from benchmarks.trial import Trial
from benchmarks.workloads import DRAIN, Figures, Workload, drain_rate, rate_of, stored_drain_rate

HALF_FAILING = "Half failing (jobs/s)"
TYPED = "Typed arguments (jobs/s)"
RACING = "8 racing producers (jobs/s)"
BESIDE_DELAYED = "Beside 1,000,000 delayed (jobs/s)"
IDLE = "Idle (% CPU)"
IDLE_DELAYED = "Idle with 1,000,000 delayed (% CPU)"
STATUS = "jobd status (ms)"
FAILED = "jobd failed (ms)"
CELERY_HELP = "celery --help (ms)"

SIZE = 30_000
LONG_STRETCH = 50_000
_AT_ONCE = 100_000


def backlog_rate(backlog: int, stretch: int) -> str:
    return f"Backlog of {backlog:,}: first {stretch:,} (jobs/s)"


def backlog_memory(backlog: int) -> str:
    return f"Backlog of {backlog:,}: daemon (MB)"


def plain(trial: Trial, scale: float) -> Figures:
    return {DRAIN: drain_rate(trial, round(SIZE * scale)), IDLE: idle_cpu(trial)}


def payload(label: str, size: int, jobs: int, trial: Trial, scale: float) -> Figures:
    count = round(jobs * scale)
    seconds = trial.send(send_with_text, count, size)
    return {
        f"Payload of {label} (jobs/s)": stored_drain_rate(trial),
        f"Payload of {label}: bulk dispatch (jobs/s)": count / seconds,
    }


def backlog(jobs: int, trial: Trial, scale: float) -> Figures:
    count = round(jobs * scale)
    for sent in range(0, count, _AT_ONCE):
        trial.send(send_in_bulk, min(_AT_ONCE, count - sent))
    stretches = {each: round(each * scale) for each in (1000, LONG_STRETCH) if each <= jobs}
    trial.start_workers()
    trial.wait_until(lambda: trial.started >= max(stretches.values()), "the first stretch of jobs")
    [daemon] = trial.programs
    memory = daemon.process.memory_info().rss / 1e6
    starts = sorted(trial.starts().values())
    rates = {backlog_rate(jobs, each): rate_of(starts[:first]) for each, first in stretches.items()}
    return rates | {backlog_memory(jobs): memory}


def queues(count: int, trial: Trial, scale: float) -> Figures:
    names = ["default", *(f"queue{index}" for index in range(1, count))]
    trial.configure(queue=names)
    for name in names:
        trial.send(send_in_bulk, round(SIZE * scale / count), queue=name)
    return {f"Queues: {count} (jobs/s)": stored_drain_rate(trial)}


def workers(count: int, trial: Trial, scale: float) -> Figures:
    """The jobs are held back until every worker is up, or the first few would run them all."""

    def all_have_worked() -> bool:
        trial.send(send_in_bulk, count, "nap", 0.02)
        trial.finish()
        return len(trial.workers_seen()) >= count

    trial.configure(processes=count)
    trial.start_workers()
    trial.wait_until(all_have_worked, "every worker to run a job")
    trial.command("jobd", "pause")
    first = trial.sent
    trial.send(send_in_bulk, round(SIZE * scale))
    trial.command("jobd", "resume")
    starts = [moment for number, moment in trial.finish().items() if number >= first]
    return {f"Workers: {count} (jobs/s)": rate_of(starts)}


def racing_producers(trial: Trial, scale: float) -> Figures:
    trial.start_workers()
    trial.warm_up()
    producers = [trial.new_application() for _ in range(8)]
    for each in producers:
        trial.begin_sending(each, send_singly, 1)()  # connects
    first, began = trial.sent, time.monotonic()
    for answer in [trial.begin_sending(each, send_singly, round(600 * scale)) for each in producers]:
        answer()
    return {RACING: (trial.sent - first) / (max(trial.finish().values()) - began)}


def half_failing(trial: Trial, scale: float) -> Figures:
    count = round(SIZE * scale)
    rate = drain_rate(trial, count, "fail_if_odd")
    wait_for_failures(trial, count // 2)
    return {HALF_FAILING: rate}


def beside_delayed_jobs(trial: Trial, scale: float) -> Figures:
    """Their numbers are negative, so the trial fails if any runs."""
    for first in range(-round(1_000_000 * scale), 0, _AT_ONCE):
        trial.ask(send_in_bulk, range(first, min(0, first + _AT_ONCE)), delay="1h")
    return {BESIDE_DELAYED: drain_rate(trial, round(SIZE * scale)), IDLE_DELAYED: idle_cpu(trial)}


def typed_arguments(trial: Trial, scale: float) -> Figures:
    trial.also_import("jobd_typed")
    trial.send(send_typed, round(SIZE * scale))
    return {TYPED: stored_drain_rate(trial)}


def commands(trial: Trial, scale: float) -> Figures:
    drain_rate(trial, 2000, "fail_if_odd")
    wait_for_failures(trial, 1000)
    timed = {STATUS: ("jobd", "status"), FAILED: ("jobd", "failed"), CELERY_HELP: ("celery", "--help")}
    turns = [{figure: trial.command(*words) for figure, words in timed.items()} for _ in range(5)]
    return {figure: median(turn[figure] for turn in turns) * 1000 for figure in timed}


def _variant(workload: Callable[..., Figures], label: object, *values: object) -> Workload:
    variant: Any = partial(workload, *values)
    variant.__name__ = f"{workload.__name__}_{label}"
    return variant


WORKLOADS: list[Workload] = [
    plain,
    _variant(payload, "100B", "100 B", 100, SIZE),
    _variant(payload, "10kB", "10 kB", 10_000, 5000),
    _variant(payload, "900kB", "900 kB", 900_000, 100),
    *(_variant(backlog, jobs, jobs) for jobs in (1000, 100_000, 1_000_000)),
    *(_variant(queues, count, count) for count in (1, 20, 200)),
    *(_variant(workers, count, count) for count in (2, 32)),
    racing_producers,
    half_failing,
    beside_delayed_jobs,
    typed_arguments,
    commands,
]
