"""Workloads for jobd alone, most on any store. They may use its commands and every job in its adapter."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import pairwise

from redis import Redis

from benchmarks.processes import TrialError
from benchmarks.producer import send_in_bulk, send_paced, send_singly, status, timed_status
from benchmarks.trial import Trial
from benchmarks.workloads import Figures

RELOAD_GAP = "Longest gap in a reload (ms)"
HIGH_BEHIND_EMPTY = "High behind empty jobs (ms)"
HIGH_BEHIND_10_MS = "High behind 10 ms jobs (ms)"
RETRY_ALL = "Retry all (s)"
SLOWEST_STATUS = "Slowest status meanwhile (ms)"
LONGEST_SCRIPT = "Longest script (ms)"


def reload_gap(trial: Trial, scale: float) -> Figures:
    trial.start_workers()
    trial.warm_up()
    long_job = trial.sent
    trial.send(send_singly, 1, "nap", 50)
    trial.starts_of([long_job])
    trial.send(send_in_bulk, 20_000, "nap", 0.002)
    time.sleep(0.3)
    old_workers = trial.workers_seen()
    began = time.monotonic()
    trial.command("jobd", "reload")
    time.sleep(0.5)  # the old workers leave
    trial.wait_until(lambda: bool(trial.workers_seen() - old_workers), "a new worker to run a job")
    ended = time.monotonic()
    starts = [moment for moment in trial.starts().values() if began < moment < ended]
    running = [job for worker in trial.ask(status)["workers"] for job in worker["jobs"]]
    if not any(job["seconds"] > ended - began for job in running):
        raise TrialError("the long job did not run right through the reload")
    return {RELOAD_GAP: max(b - a for a, b in pairwise([began, *sorted(starts), ended])) * 1000}


def high_behind_empty(trial: Trial, scale: float) -> Figures:
    return {HIGH_BEHIND_EMPTY: _longest_wait_of_high(trial, round(100_000 * scale), 200_000)}


def high_behind_10_ms(trial: Trial, scale: float) -> Figures:
    return {HIGH_BEHIND_10_MS: _longest_wait_of_high(trial, round(100_000 * scale), 1_000, "nap", 0.01)}


def retry_all(trial: Trial, scale: float) -> Figures:
    count = round(100_000 * scale)
    mended = trial.directory / "mended"
    trial.send(send_in_bulk, count, "fail_until", str(mended))
    trial.start_workers()
    wait_for_failures(trial, count)
    mended.touch()
    answers = []
    with ThreadPoolExecutor() as threads:
        retrying = threads.submit(trial.command, "jobd", "retry", "all")
        while not retrying.done():
            answers.append(trial.ask(timed_status))
            time.sleep(0.02)
    seconds = retrying.result()
    trial.finish()
    return {RETRY_ALL: seconds, SLOWEST_STATUS: max(answers) * 1000}


def all_due_at_once(trial: Trial, scale: float) -> Figures:
    """For Redis, which serves nobody else while it runs a script."""
    count = round(100_000 * scale)
    trial.start_workers()
    trial.warm_up()
    with Redis.from_url(trial.store_url) as server:
        due = time.time() + 1 + count / 50_000
        trial.send(send_in_bulk, count, at=datetime.fromtimestamp(due, UTC))
        server.config_set("slowlog-max-len", 100_000, "slowlog-log-slower-than", 100)
        server.slowlog_reset()
        if time.time() >= due:
            raise TrialError("the jobs fell due before all were stored")
        trial.finish()
        return {LONGEST_SCRIPT: max(entry["duration"] for entry in server.slowlog_get(-1)) / 1000}


def wait_for_failures(trial: Trial, count: int) -> None:
    trial.wait_until(lambda: (trial.directory / ".jobd/jobd.sock").exists(), "the daemon to listen")
    trial.wait_until(
        lambda: trial.ask(status)["queues"].get("default", {}).get("failed") == count, f"{count} jobs to fail"
    )


def _longest_wait_of_high(trial: Trial, backlog: int, spare: int, *job: object) -> float:
    trial.configure(queue=["high", "default"])
    trial.send(send_in_bulk, backlog + spare, *job)
    return longest_wait(trial, spare, queue="high")


def longest_wait(trial: Trial, spare: int, **options: object) -> float:
    """In ms, for jobs sent with `options`, while the workers get through at most `spare` others."""
    trial.start_workers()
    trial.wait_until(lambda: bool(trial.workers_seen()), "the first job")
    time.sleep(0.1)
    sent = trial.send(send_paced, 20, 0.023, **options)  # out of step with 10 ms jobs
    time.sleep(0.1)  # reading the records takes a core
    starts = trial.starts_of(sent)
    last_sent = max(sent.values())
    if sum(moment < last_sent for moment in starts.values()) > spare:
        raise TrialError("the backlog ran low before the last job was sent")
    return max(starts[number] - moment for number, moment in sent.items()) * 1000
