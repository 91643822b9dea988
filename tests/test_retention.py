"""Retention, as daemons and `jobd prune` apply it."""

from jobd.ops.batches import Batches
from jobd.ops.completed import MOST_COMPLETED, chunks_of
from jobd.ops.metrics import METRICS, totals
from tests.harness import until
from tests.store.verbs import push_failed

JOBS = """
@jobd.job
def fine(number):
    pass

@jobd.job(tries=1)
def broken():
    raise KeyError
"""


def test_a_pruned_member_of_a_batch_counts_as_cancelled(app):
    app.write_jobs(JOBS)
    app.client.store.migrate()
    app.python("jobd.batch([jobs.broken.bind(), *map(jobs.fine.bind, range(2500))]).dispatch()")
    app.run("run", "--until-empty")
    chunks = [len(chunk) for _, chunk in chunks_of(app.client.store, "default")]
    assert sum(chunks[:-1]) < MOST_COMPLETED <= sum(chunks) < 2 * MOST_COMPLETED
    app.configure(retention={"failed": "1ms", "completed": 0})
    pruned = app.json("prune")
    assert (pruned["failed"], pruned["completed"]) == (1, sum(chunks))
    [batch] = Batches().perform(app.client.store)
    assert (batch["succeeded"], batch["failed"], batch["cancelled"], batch["pending"]) == (2500, 0, 1, 0)


def test_the_daemon_prunes_by_itself_and_can_keep_only_counters(app):
    app.write_jobs(JOBS)
    app.configure(retention={"failed": "1ms", "completed": 0, "metrics": 0})
    push_failed(app.client.store, 500)
    app.dispatch("fine", 1)
    waiting = app.dispatch("fine", 2, options={"delay": "1h"})
    app.start()
    until(lambda: not app.count("failed"))
    until(lambda: any(figures.jobs for figures in totals(app.client.store).values()))
    assert app.client.store.cells(METRICS) == app.client.store.cells("completed/") == {}
    assert app.show(waiting)["state"] == "waiting"
