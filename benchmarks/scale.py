"""Looking at a store that is very full, and its size once it has emptied."""

import time
from statistics import median
from urllib.request import HTTPCookieProcessor, OpenerDirector, ProxyHandler, build_opener

from benchmarks.processes import PATIENCE
from benchmarks.producer import send_in_bulk, store_size, timed_status
from benchmarks.scenarios import wait_for_failures
from benchmarks.stores import free_port
from benchmarks.trial import Trial
from benchmarks.workloads import Figures

STATUS = "Status (ms)"
SIZE_AFTER = "Store after the drain (MB)"
_PATHS = "/ /queues /queue /workers /waiting /running /completed /failed /batches /schedules /metrics"
PAGES = {f"{path} (ms)": path + "?queue=default" * (path == "/queue") for path in _PATHS.split()}

_AT_ONCE = 100_000
_SETTLE_SECONDS = 70
"""PostgreSQL's autovacuum comes by once a minute."""


def full_store(trial: Trial, scale: float) -> Figures:
    """The queue is paused, so the waiting jobs are ready and stay so."""
    failed = round(100_000 * scale)
    trial.send(send_in_bulk, 1000)
    trial.send(send_in_bulk, failed, "fail_until", str(trial.directory / "never"))
    trial.start_workers()
    wait_for_failures(trial, failed)
    trial.command("jobd", "pause")
    for _ in range(round(1_000_000 * scale / _AT_ONCE)):
        trial.send(send_in_bulk, _AT_ONCE)
    port = free_port()
    dashboard = trial.start(["jobd", "dashboard", "--port", str(port)], "dashboard")
    trial.wait_until(lambda: "Log in" in dashboard.output(), "the dashboard to listen")
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    _timed_page(browser, dashboard.output().partition("Log in:")[2].split()[0])
    return {STATUS: median(trial.ask(timed_status) for _ in range(5)) * 1000} | {
        page: median(_timed_page(browser, f"http://127.0.0.1:{port}{path}") for _ in range(5)) * 1000
        for page, path in PAGES.items()
    }


def emptied_store(trial: Trial, scale: float) -> Figures:
    for _ in range(round(2_000_000 * scale / _AT_ONCE)):
        trial.send(send_in_bulk, _AT_ONCE)
    trial.start_workers()
    trial.finish()
    time.sleep(_SETTLE_SECONDS)
    return {SIZE_AFTER: trial.ask(store_size) / 1e6}


def _timed_page(browser: OpenerDirector, url: str) -> float:
    """An error's status raises."""
    began = time.monotonic()
    with browser.open(url, timeout=PATIENCE) as response:
        response.read()
    return time.monotonic() - began
