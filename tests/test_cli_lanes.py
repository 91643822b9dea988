"""Lanes and unique jobs from the command line."""

import pytest

from tests.conftest import on_one_store
from tests.test_cli import HOSTILE, ids_of

JOBS = """
@jobd.job(lane="{tenant}", tries=1)
def sync(tenant: str, fail: bool = False):
    if fail:
        raise ValueError("no")

@jobd.job
def plain(): ...

@jobd.job(lane="{host}", rate="1/h")
def fetch(host: str): ...

@jobd.job(unique=True, tries=1)
def single(number: int):
    raise ValueError("no")

@jobd.job(unique=True, unique_until="started")
def reindex():
    note("started")
    wait_for("go")
"""


@pytest.fixture(autouse=True)
def _jobs(app):
    app.write_jobs(JOBS)
    app.client.store.migrate()


def send(app, *words):
    return app.json("dispatch", f"jobs.{words[0]}", *words[1:])["id"]


def rows(app, *command):
    return [line.split() for line in app.run(*command).stdout.splitlines()]


def test_lanes_shows_the_busiest_and_what_holds_them(app):
    app.python("for host in 'aaaabb': jobs.fetch.dispatch(host)")
    app.run("pause", "--lane", "b")
    [first, *_] = ids_of(app.json("jobs", "--lane", "a"))
    app.start()
    app.wait_succeeded(first)
    found = [(each["lane"], each["backlog"], each["held_by"]) for each in app.json("lanes", "default")]
    assert found == [("a", 3, "rate"), ("b", 2, "paused")]
    _, row, summary = rows(app, "lanes", "default", "--limit", "1")
    assert row[:8] == ["a", "{host}", "3", "0", "rate", "1/1h", "rate", "until"]
    assert "--limit" in summary
    assert [each["lane"] for each in app.json("lanes", "default", "--lane", "b")] == ["b"]


@on_one_store
def test_a_paused_lane_waits_while_others_run(app):
    app.start()
    assert "lane a of default" in app.run("pause", "default", "--lane", "a").stdout
    app.wait_succeeded(send(app, "plain"))  # so the daemon has heard
    held = send(app, "sync", "a")
    app.wait_succeeded(send(app, "sync", "b"))
    assert app.show(held)["state"] == "waiting"
    assert ["default", "a", "1"] in rows(app, "status")
    assert app.json("resume", "default")["changed"] == []
    assert app.json("resume", "--lane", "a")["changed"] == ["default"]
    app.wait_succeeded(held)
    assert "PAUSED LANE" not in app.run("status").stdout


@on_one_store
def test_jobs_and_clear_keep_to_a_lane(app):
    plain = send(app, "plain")
    assert "LANE" not in rows(app, "jobs")[0]
    a, ab = send(app, "sync", "a"), send(app, "sync", "ab")
    heading, *listed, _ = rows(app, "jobs")
    assert {row[0]: row[heading.index("LANE")] for row in listed} == {plain: "-", a: "a", ab: "ab"}
    assert [each["lane"] for each in app.json("lanes", "default")] == ["a", "ab"]
    assert ids_of(app.json("jobs", "--lane", "a")) == [a]
    assert app.json("jobs", "--lane", "") == []
    assert "in lane a on default" in app.run("clear", "default", "--lane", "a", input="y\n").stderr
    assert set(ids_of(app.json("jobs"))) == {plain, ab}


@pytest.mark.parametrize(
    ("store_keys", "name"),
    [("sqlite", HOSTILE + "x" * 300), ("redis", "{a}*@50%/\x1f"), ("postgres", "{a}_@50%/\\")],
    ids=["long with controls", "signs in redis", "signs in postgres"],
    indirect=["store_keys"],
)
def test_any_text_names_a_lane(app, name):
    job_id = send(app, "sync", "a", "--lane", name)
    [lane] = app.json("lanes", "default")
    for spelling in {name, lane["lane"]}:
        assert ids_of(app.json("jobs", "--lane", spelling)) == [job_id]
    assert "\x1b" not in app.run("lanes", "default").stdout


def test_failed_retry_and_forget_keep_to_a_lane(app):
    app.start()
    a, _, c = (app.dispatch("sync", tenant=name, fail=True, options={"lane": "{tenant}"}) for name in "abc")
    app.wait_drained()
    assert ids_of(app.json("failed", "--lane", "a")) == [a]
    app.run("retry", "all", "--lane", "a")
    app.run("forget", "all", "--lane", "b", "--yes")
    app.wait_drained()
    assert {job_id: len(app.show(job_id)["history"]) for job_id in app.client.store.find("", 5)} == {
        a: 2,
        c: 1,
    }


@on_one_store
def test_retry_reports_jobs_whose_twins_are_waiting(app):
    stuck, _ = send(app, "single", "1"), send(app, "single", "2")
    app.run("run", "--until-empty")
    send(app, "single", "1")
    done = app.run("retry", "all")
    assert "Retried 1 job" in done.stdout
    assert "1 job stayed failed: unique" in done.stderr
    assert app.json("retry", "all")["skipped"] == 1
    assert "twin" in app.run("retry", stuck, code=1).stderr
    assert ids_of(app.json("failed")) == [stuck]


def test_a_twin_is_shown_as_waiting_for_the_running_job(app):
    options = {"unique": True, "unique_until": "started"}
    app.dispatch("reindex", options=options)
    app.start()
    app.wait_notes("started")
    twin = app.dispatch("reindex", options=options)
    assert app.show(twin)["due_at"] is None
    for command in (["jobs"], ["show", twin]):
        assert "waiting for its twin" in app.run(*command).stdout
