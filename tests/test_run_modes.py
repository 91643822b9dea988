import os
import signal
import subprocess
from contextlib import closing

import psutil
import pytest

from jobd.ops.requests import Status
from tests.harness import JOBD, App, until

JOBS = """
@jobd.job
def mark(value: str):
    note("mark", value)

@jobd.job
def flaky():
    if jobd.current().attempt == 1:
        raise RuntimeError
    time.sleep(0.1)
    mark.dispatch("follow-up")

@jobd.job
def slow():
    note("started")
    wait_for("finish")
    note("finished")

@jobd.job
def orphan():
    subprocess.run(["sh", "-c", "sleep 600 &"])

@jobd.job(tries=1)
def crash():
    os._exit(7)
"""

TWO = {"main": {"backoff": [0]}, "mail": {"queue": ["mail"]}}


def marks(app):
    return sorted(value for (value,) in app.notes("mark"))


def test_until_empty_runs_retries_and_follow_ups_but_not_delayed_or_paused_jobs(app):
    app.write_jobs(JOBS)
    app.configure(supervisors=TWO)
    app.dispatch("flaky")
    app.dispatch_each("mark", ["ready"] * 300)
    app.dispatch("mark", "delayed", options={"delay": 3600})
    app.dispatch("mark", "paused", options={"queue": "mail"})
    app.run("pause", "mail")
    assert app.spawn("--until-empty").wait() == 0
    assert marks(app) == ["follow-up"] + ["ready"] * 300
    assert [app.count(state) for state in ("ready", "delayed", "running", "failed")] == [1, 1, 0, 0]


def test_until_empty_fails_when_the_code_does_not_import(local_app):
    local_app.write_jobs("import no_such_module")
    assert "no_such_module" in local_app.run("run", "--until-empty", code=1).stderr


def test_only_runs_the_named_supervisors_even_after_a_reload(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure(supervisors=TWO)
    assert "did you mean 'mail'" in app.run("run", "--only", "mial", code=78).stderr
    app.dispatch("mark", "default")
    daemon = app.start("--only", "mail")
    daemon.signal(signal.SIGHUP)
    until(lambda: daemon.events("reloaded"))
    app.wait_succeeded(app.dispatch("mark", "mail", options={"queue": "mail"}))
    assert {event["supervisor"] for event in daemon.events("worker_started")} == {"mail"}
    assert marks(app) == ["mail"]


def test_a_pause_reaches_a_second_daemon_and_outlasts_a_restart(app, tmp_path_factory):
    with closing(App(tmp_path_factory.mktemp("other"), app.store)) as other:
        for each in (app, other):
            each.write_jobs(JOBS)
            each.configure(supervisors={"main": {"queue": ["default", "mail"]}})

        def work_is_held():
            # One worker, which would take the higher queue's job first.
            other.dispatch("mark", "held")
            other.wait_succeeded(other.dispatch("mark", "free", options={"queue": "mail"}))
            return "held" not in marks(other)

        first, second = app.spawn(), other.spawn()
        first.wait_running(), second.wait_running()
        app.run("pause", "default")
        first.signal(signal.SIGTERM)
        assert first.wait() == 0
        assert work_is_held()

        second.kill()
        other.start()
        assert work_is_held()
        assert other.ask(Status())["queues"]["default"]["paused"]
        app.run("resume")
        until(lambda: marks(other).count("held") == 2)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_as_pid_1_it_reaps_orphans_and_obeys_signals(local_app, stop):
    app = local_app
    unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    unshare += ["--map-root-user"] if os.geteuid() else []
    if refusal := subprocess.run([*unshare, "true"], capture_output=True, text=True).stderr:
        pytest.skip(f"needs a PID namespace: {refusal.strip()}")
    app.write_jobs(JOBS)
    daemon = app.start(launcher=[*unshare, *JOBD])
    assert daemon.events("daemon_starting")[0]["pid"] == 1
    (init,) = psutil.Process(daemon.pid).children()

    before = set(init.children())
    app.wait_succeeded(app.dispatch("orphan"))
    (orphan,) = set(init.children()) - before
    orphan.kill()
    until(lambda: not psutil.pid_exists(orphan.pid))  # a zombie still exists
    assert "exited with code 7" in str(app.wait_failed(app.dispatch("crash"))), "the reaper took its code"

    init.send_signal(signal.SIGHUP)
    until(lambda: daemon.events("reloaded"))
    app.dispatch("slow")
    app.wait_notes("started")
    init.send_signal(stop)
    until(lambda: daemon.events("daemon_stopping"))
    app.open("finish")
    assert daemon.wait() == 0
    assert app.notes("finished")


def test_the_daemon_runs_on_a_python_built_for_an_old_c_library(local_app):
    local_app.write_jobs('@jobd.job\ndef work(): note("ran")')
    (local_app.root / "sitecustomize.py").write_text(
        "import os\nfor name in ('memfd_create', 'pidfd_open'): vars(os).pop(name, None)"
    )
    local_app.dispatch("work")
    local_app.start(env={"PYTHONPATH": str(local_app.root)})
    assert local_app.wait_notes("ran") == [[]]
