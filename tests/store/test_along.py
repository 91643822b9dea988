"""Cells and jobs that are stored along with a push, a retry or a removal."""

import pytest

from jobd.core.errors import QueueFull
from jobd.core.settings import QueueLimits
from jobd.store.contract import Cell, Change, Conflict
from tests.store.verbs import claim, ids, in_lane, new_job, push, push_failed


@pytest.mark.parametrize("fields", [{}, in_lane("a")])
def test_a_push_stores_its_jobs_and_cells_or_neither(store, fields):
    first, second = new_job(**fields), new_job(**fields)
    store.push([first], {}, [Cell("cell", "1", expected="")])
    with pytest.raises(Conflict):
        store.push([second], {}, [Cell("cell", "2", expected="")])
    with pytest.raises(QueueFull):
        store.push([second], {"default": QueueLimits(max_size=1)}, [Cell("cell", "3")])
    store.push([], {}, [Cell("alone", "4")])
    assert store.cells("") == {"alone": "4", "cell": "1"}
    assert store.find("", 10) == [first.id]


def test_in_state_keeps_the_ids_in_any_of_the_states(store):
    (failed,) = push_failed(store)
    push(store)
    (running,) = ids(claim(store))
    waiting = push(store) + push(store, delay=1000) + push(store, **in_lane("a"))
    every = [failed, running, *waiting, new_job().id]
    assert store.in_state(every, "failed") == [failed]
    assert sorted(store.in_state(every, "waiting")) == waiting
    assert sorted(store.in_state(every, "running", "failed")) == [failed, running]
    assert store.in_state([], "waiting") == []


@pytest.mark.parametrize("verb", ["revive", "remove"])
def test_what_goes_along_needs_every_id_in_its_state_and_every_cell_as_expected(store, verb):
    failed, follow_up = push_failed(store, 2), new_job()

    def apply(job_ids, expected):
        along = Change(jobs=[follow_up], cells=[Cell("cell", "1", expected=expected)])
        return store.revive(job_ids, along) if verb == "revive" else store.remove(job_ids, "failed", along)

    for job_ids, expected in [([*failed, new_job().id], ""), (failed, "other")]:
        with pytest.raises(Conflict):
            apply(job_ids, expected)
        assert sorted(store.in_state(failed, "failed")) == sorted(store.find("", 10)) == failed
        assert store.cells("") == {}
    assert sorted(apply(failed, "")) == failed
    assert store.cell("cell") == "1"
    assert set(ids(claim(store))) == {follow_up.id, *(failed if verb == "revive" else ())}
