"""What pruning deletes, and what it leaves."""

from jobd.core.metrics import Figures
from jobd.core.records import to_json
from jobd.core.settings import Retention
from jobd.ops.completed import MOST_COMPLETED, Completed, Completion, chunk_cell
from jobd.ops.metrics import HOUR, METRICS, period_cell
from jobd.ops.pruning import Prune
from jobd.store.contract import Cell
from tests.store.verbs import claim, ids, push, push_failed, walk


def test_old_failed_jobs_go_in_small_steps_and_nothing_else_does(store, clock):
    push_failed(store, 900)
    waiting = push(store, 2, queue="other") + push(store, delay=9 * HOUR)
    clock.now += 2 * HOUR
    recent = push_failed(store, 450)
    push(store)
    running = ids(claim(store))
    assert Prune(Retention()).perform(store)["failed"] == 0
    steps = [Prune(Retention(failed=3600)).perform(store)["failed"] for _ in range(4)]
    assert steps == [400, 400, 100, 0]
    for state, kept in (("failed", recent), ("waiting", waiting), ("running", running)):
        assert sorted(ids(walk(store, state, 500))) == sorted(kept)


def test_completed_jobs_and_metrics_are_cut_to_their_bounds(store, clock):
    store.write(Cell("queues", '{"default": {}}'))
    for age in range(4):
        moment = clock.now - age * 1000
        chunk = [Completion(f"{age}x{n}", "job", 1, moment, 0, [], {}, ()) for n in range(600)]
        store.write(Cell(chunk_cell("default", moment, f"daemon{age}"), to_json(chunk)))
    periods = [period_cell(HOUR, clock.now - days * 24 * HOUR, "daemon") for days in (8, 6)]
    store.write(*(Cell(name, to_json(Figures())) for name in periods))
    assert Prune(Retention()).perform(store) == {"failed": 0, "completed": 1200, "metrics": 1}
    assert list(store.cells(METRICS)) == periods[1:]
    assert {job["id"][0] for job in Completed(limit=MOST_COMPLETED).perform(store)} == {"0", "1"}
    assert Completed(id="1x599").perform(store) == []
    clock.now += 2 * HOUR
    assert Prune(Retention()).perform(store)["completed"] == 1200
    assert Completed().perform(store) == []
