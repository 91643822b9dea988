"""Steering the daemon and its jobs from the command line."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from jobd.ops.requests import Status
from tests.conftest import on_one_store
from tests.harness import until
from tests.test_cli import BROKEN, JOBS, fail_jobs, ids_of, on_narrow_terminal

LATER = {"delay": 3600}


def test_run_only_some_supervisors_until_empty(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure(supervisors={name: {"queue": name} for name in "abcde"}, queues={"default": {}})
    for number, queue in enumerate("abcde"):
        app.dispatch("record", number, options={"queue": queue})
    app.run("run", "--only", "a", "b", "--only", "c,d", "--until-empty")
    assert sorted(number for number, *_ in app.notes()) == [0, 1, 2, 3]
    assert app.count("ready") == 1


def test_reload(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.start()
    app.write_jobs(BROKEN)
    assert "no settings" in app.run("reload", code=1).stderr
    app.write_jobs("@jobd.job\ndef new(): note('new')")
    assert "Reloaded" in app.run("reload").stdout
    app.wait_succeeded(app.dispatch("new"))
    until(lambda: [(each["state"], each["jobs"]) for each in app.ask(Status())["workers"]] == [("ready", [])])
    status = app.run("status").stdout
    [worker] = [line for line in status.splitlines() if "idle" in line]
    assert str(app.root) in worker.split()
    assert "boot_failure 1" in status


def test_pause_outlasts_a_restart(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure({"queue": ["default", "mail"]})
    app.run("migrate")
    assert app.json("pause")["changed"] == ["default", "mail"]
    assert "Already paused" in app.run("pause", "mail").stdout
    app.run("resume", "mail")
    held = app.dispatch("record", 1)
    app.start()
    app.wait_succeeded(app.dispatch("record", 2, options={"queue": "mail"}))
    assert app.show(held)["state"] == "waiting"
    lines = app.run("status", code=1).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("paused")] == ["default"]
    assert app.json("resume")["changed"] == ["default"]
    app.wait_succeeded(held)
    app.run("status")


@pytest.fixture
def busy(app):
    """The ids of a job in each state. The ready one is on `spare`."""
    app.configure(queues={"spare": {}})
    [failed], _ = fail_jobs(app, ["a"])
    running = app.dispatch("slow")
    app.wait_notes("started")
    delayed = app.dispatch("record", 1, options=LATER)
    ready = app.dispatch("record", 2, options={"queue": "spare"})
    return {"running": running, "delayed": delayed, "ready": ready, "failed": failed}


@on_one_store
def test_jobs(app, busy):
    running, delayed, ready, _ = busy.values()
    assert ids_of(app.json("jobs")) == [running, delayed, ready]
    for state, job_id in busy.items():
        assert ids_of(app.json("jobs", "--state", state)) == [job_id]
    assert ids_of(app.json("jobs", "--state", "waiting", "--queue", "spare")) == [ready]
    assert ids_of(app.json("jobs", "--job", "jobs.record", "--limit", "1")) == [delayed]
    rows = app.run("jobs", "--limit", "2").stdout.splitlines()[1:-1]
    assert [row.split()[:2] for row in rows] == [[running, "running"], [delayed, "waiting"]]


def test_cancel(app, busy):
    done = app.run("cancel", busy["running"], busy["delayed"], busy["failed"], code=1)
    assert "--force" in done.stderr
    assert "is failed" in done.stderr
    assert (app.count("running"), app.count("delayed"), app.count("failed")) == (1, 0, 1)
    assert app.json("cancel", "--force", busy["running"])["ids"] == [busy["running"]]
    app.wait_succeeded(app.dispatch("record", 3))
    assert ids_of(app.json("jobs")) == [busy["ready"]]
    assert not app.notes("finished")


def test_clear(app, busy):
    app.dispatch_each("record", range(1200), **LATER)
    assert "every waiting job on default" in app.run("clear", "default", code=1).stderr
    assert app.json("clear", "default", input="y\n")["count"] == 1201
    assert [app.count(state) for state in busy] == [1, 0, 1, 1]
    assert app.run("clear", "spare", "--yes").stderr == ""
    assert app.count("ready") == 0


def test_groups_and_the_error_filter(local_app):
    app = local_app
    ids, daemon = fail_jobs(app, ["order 1", "order 22", "order 333", "no stock"])
    daemon.kill()
    orders, stock = app.json("failed", "--group")
    assert (orders["error"], orders["count"], stock["count"]) == ("ValueError: order # None", 3, 1)
    assert orders["error"] in app.run("failed", "--group", "--limit", "1").stdout
    for error in (app.show(ids[0])["error"], orders["error"]):
        assert sorted(ids_of(app.json("failed", "--error", error))) == sorted(ids[:3])
    assert len(app.json("failed", "--error", "ValueError")) == 4
    for command in (["retry", "all"], ["forget", "all", "--yes"]):
        assert app.json(*command, "--error", "KeyError")["count"] == 0
        assert app.json(*command, "--since", "2999-01-01")["count"] == 0
    assert app.json("forget", "all", "--error", stock["error"], input="y\n")["count"] == 1
    assert app.json("retry", "all", "--error", "ValueError: order 9", "--since", "1h")["count"] == 3


def test_retry_all_ends_though_jobs_fail_again_and_two_shells_share_the_work(app):
    ids, _ = fail_jobs(app, range(1200))
    assert app.json("retry", "all")["count"] == len(ids)
    app.wait_drained()
    assert app.count("failed") == len(ids)
    app.open("mended")
    with ThreadPoolExecutor() as shells:
        assert sum(shells.map(lambda _: app.json("retry", "all")["count"], range(2))) == len(ids)
    app.wait_drained()
    assert sorted(job_id for [job_id] in app.notes()) == sorted(ids)


def test_a_terminal_gets_a_progress_bar(local_app):
    _, daemon = fail_jobs(local_app, "abc")
    assert "3/3" in on_narrow_terminal(local_app, "retry", "all", stream="stderr")
    local_app.wait_drained()
    daemon.kill()
    assert "3/?" in on_narrow_terminal(local_app, "forget", "all", "-y", "--since", "1h", stream="stderr")
    local_app.dispatch_each("record", range(4))
    assert "4/4" in on_narrow_terminal(local_app, "clear", "default", "-y", stream="stderr")


def test_check_queued(local_app):
    app = local_app
    app.configure(queues={"spare": {}})
    _, daemon = fail_jobs(app, ["a"])
    daemon.kill()
    app.dispatch_each("record", range(1100))
    assert "can run every stored job" in app.run("check", "--queued").stdout

    renamed = JOBS.replace("def fragile", "def sturdy")
    app.write_jobs(renamed)
    assert "warning: 1 failed job " in app.run("check", "--queued").stderr

    app.dispatch("slow", options={"queue": "spare"})
    app.configure()
    app.write_jobs(renamed.replace("number: int,", "number: int, shop: str,"))
    groups = {group["job"]: group for group in app.json("check", "--queued", code=1)["queued"]}
    counts = {job: (group["waiting"], group["failed"]) for job, group in groups.items()}
    assert counts == {"jobs.record": (1100, 0), "jobs.slow": (1, 0), "jobs.fragile": (0, 1)}
    assert "shop" in groups["jobs.record"]["cause"]
    done = app.run("check", "--queued", code=1)
    assert "no queue spare" in done.stdout
    assert "1,101 waiting or running jobs" in done.stderr
    app.run("check")


def test_large_jobs_are_all_reached(app):
    app.write_jobs(JOBS)
    ids = app.dispatch_each("gone", ["x" * 900_000] * 24)
    assert app.json("check", "--queued", code=1)["queued"][0]["waiting"] == len(ids)
    assert [row.split()[0] for row in app.run("jobs").stdout.splitlines()[1:-1]] == ids
