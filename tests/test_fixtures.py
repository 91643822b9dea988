"""Stores written by each release."""

import json

import pytest

import jobd
from jobd.ops.queues import Pause
from tests.conftest import STORES, fresh_store
from tests.fixtures.dumps import FILES, FOLDER, load
from tests.fixtures.write import application


@pytest.mark.parametrize("kind", STORES)
def test_a_kept_store_opens_whole_and_drains(kind, request, tmp_path):
    kept = FOLDER / "0.1.0"
    ids = json.loads((kept / "ids.json").read_text())[kind]
    url = fresh_store(request, kind, tmp_path)["store"]
    load(kind, url, kept / FILES[kind])
    with application(tmp_path, url) as app:
        client = app.client
        assert [app.count(state) for state in ("ready", "delayed", "running", "failed")] == [8, 1, 1, 1]
        assert jobd.result(ids["result"], client=client) == {"é": [1, None]}
        assert app.show(ids["failed"])["reason"] == "crash"
        assert app.show(ids["laned"])["lane"] == "tenant"
        assert app.dispatch("step", "unique", options={"unique": True}) == ids["unique"]

        client.store.sweep()  # the running job's lease is over
        app.start()
        ran = [label for [label] in app.wait_notes("ran", 10)]
        assert sorted(ran) == sorted(
            ["running", "waiting", "due", "laned", "unique", "first", "second", "member", "member", "then"]
        )
        assert jobd.find_batch(ids["batch"], client).succeeded == 2
        assert client.store.in_state([ids["paused"]], "waiting")

        Pause(["paused"], paused=False).perform(client.store)
        app.wait_succeeded(ids["paused"])
        assert app.notes("ran")[10:] == [["paused"]]
        assert [app.count(state) for state in ("ready", "delayed", "failed")] == [0, 1, 1]
