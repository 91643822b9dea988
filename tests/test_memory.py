"""Memory doesn't grow with the number of stored jobs."""

import json

import psutil

from jobd.ops.requests import PAGE, Status
from tests.store.verbs import push_failed

JOBS = """
@jobd.job
def quick(text):
    pass

@jobd.job
def hold(gate):
    note(gate)
    wait_for(gate)
"""

RETRY_EACH_QUEUE = """
import sys, tracemalloc
from jobd.cli import app

def peak(queue):
    tracemalloc.start()
    app(["retry", "all", "--queue", queue], standalone_mode=False)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most

app(["retry", "all", "--queue", "warm-up"], standalone_mode=False)
print([peak("few"), peak("many")])
"""


def test_retrying_many_failures_takes_no_more_than_retrying_few(app):
    app.write_jobs("")
    pages = {"warm-up": 1, "few": 3, "many": 9}
    for queue, count in pages.items():
        for _ in range(count):
            push_failed(app.client.store, PAGE, queue)
    few, many = json.loads(app.python(RETRY_EACH_QUEUE).stdout.splitlines()[-1])
    assert (app.count("ready"), app.count("failed")) == (sum(pages.values()) * PAGE, 0)
    assert many - few < 200_000  # the further jobs' ids alone would take 450 kB


def test_ten_times_the_backlog_leaves_the_daemon_the_same_size(app):
    app.write_jobs(JOBS)
    app.configure({"queue": ["high", "default"]})
    app.dispatch("hold", "0")
    daemon = psutil.Process(app.start().pid)
    app.wait_notes("0")

    def size_with_more(turn, count):
        """After some work with that backlog in view."""
        for options in ({}, {"delay": "1h"}):
            app.dispatch_each("quick", ["x" * 1000] * count, **options)
        app.dispatch_each("quick", [""] * 200, queue="high")
        app.dispatch("hold", str(turn), options={"queue": "high"})
        app.open(str(turn - 1))
        app.wait_notes(str(turn))
        app.ask(Status())
        memory = daemon.memory_info()
        return memory.rss - memory.shared

    small, large = size_with_more(1, 1500), size_with_more(2, 13_500)
    assert app.count("delayed") == 15_000
    assert app.count("ready") > 10_000
    # Look-ahead varies by a few MB. The further ready jobs are 13 MB, and so are the delayed.
    assert large - small < 10_000_000
