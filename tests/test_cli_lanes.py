"""Lanes and unique jobs from the command line."""

import pytest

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
    assert "no queue" in app.run("lanes", "defualt", code=1).stderr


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


@pytest.mark.parametrize("name", ["{a}@50%/", HOSTILE, "x" * 300], ids=["signs", "controls", "long"])
def test_any_text_names_a_lane(app, name):
    job_id = send(app, "sync", "a", "--lane", name)
    [lane] = app.json("lanes", "default")
    for spelling in (name, lane["lane"]):
        assert ids_of(app.json("jobs", "--lane", spelling)) == [job_id]
    assert "\x1b" not in app.run("lanes", "default").stdout


def test_failed_retry_and_forget_keep_to_a_lane(app):
    a, _, c = (send(app, "sync", tenant, "fail=true") for tenant in "abc")
    app.run("run", "--until-empty")
    assert ids_of(app.json("failed", "--lane", "a")) == [a]
    assert "--lane" in app.run("retry", a, "--lane", "a", code=2).stderr
    app.run("retry", "all", "--lane", "a")
    app.run("forget", "all", "--lane", "b", "--yes")
    assert ids_of(app.json("jobs")) == [a]
    assert ids_of(app.json("failed")) == [c]


def test_retry_reports_jobs_whose_twins_are_waiting(app):
    stuck, _ = send(app, "single", "1"), send(app, "single", "2")
    app.run("run", "--until-empty")
    send(app, "single", "1")
    done = app.run("retry", "all")
    assert "Retried 1 job" in done.stdout
    assert "1 unique job stayed failed" in done.stderr
    assert app.json("retry", "all")["skipped"] == 1
    assert "twin" in app.run("retry", stuck, code=1).stderr
    assert ids_of(app.json("failed")) == [stuck]


def test_a_twin_is_shown_as_waiting_for_the_running_job(app):
    send(app, "reindex")
    app.start()
    app.wait_notes("started")
    twin = send(app, "reindex")
    assert app.json("show", twin)["due_at"] is None
    for command in (["jobs"], ["show", twin]):
        assert "waiting for its twin" in app.run(*command).stdout
