"""Every command, as a real process."""

import contextlib
import json
import os
import pty
import shlex
import signal
import stat
import subprocess
import sys

import pytest

import jobd
from tests.harness import JOBD, App, is_alive, until

JOBS = """
from datetime import date

@jobd.job
def record(number: int, share: float = 0, day: date | None = None, text: str = ""):
    note(number, share, day, text)

@jobd.job(tries=1)
def fragile(text, password=None):
    if not os.path.exists("mended"):
        raise ValueError(f"{text} {password}")
    note(jobd.current().id)

@jobd.job(timeout=20)
def slow():
    note("started")
    wait_for("go")
    note("finished")
"""
BROKEN = "raise RuntimeError('no settings')"
HOSTILE = "[bold]x[/nope] \x1b[2J\x9b\u202e\r\nforged :smile:"
DIRECTLY = "using the store directly"


def fail_jobs(app, texts, **options):
    """Returns their ids and the daemon, still running."""
    app.write_jobs(JOBS)
    ids = app.dispatch_each("fragile", texts, **options)
    daemon = app.start()
    app.wait_drained()
    return ids, daemon


# Each store and each route to it, without every pairing.
each_store_and_route = pytest.mark.parametrize(
    ("store_keys", "failures"),
    [("sqlite", "no daemon"), ("redis", "daemon"), ("postgres", "daemon")],
    indirect=True,
)


@pytest.fixture
def failures(request, app):
    """Three failed jobs, oldest first, the last on queue `mail`. The job code has broken since."""
    app.configure({"queue": ["default", "mail"]})
    ids, daemon = fail_jobs(app, ["a", "b"])
    ids.append(app.dispatch("fragile", "c", password="hunter22", options={"queue": "mail"}))
    app.wait_drained()
    if request.param == "no daemon":
        daemon.kill()
    app.write_jobs(BROKEN)
    app.notices = int(request.param == "no daemon")
    return ids


def ids_of(jobs):
    return [job["id"] for job in jobs]


def test_version(local_app):
    assert local_app.run("--version").stdout == f"jobd {jobd.__version__}\n"


def test_init_names_two_commands_that_work(local_app):
    local_app.config_path.unlink()
    local_app.state_dir.rmdir()
    dispatch, run = local_app.run("init", umask=0o077).stdout.splitlines()[-2:]
    assert stat.S_IMODE(local_app.state_dir.stat().st_mode) == 0o2770
    local_app.run(*dispatch.split()[1:])
    assert run.split() == ["jobd", "run"]
    daemon = local_app.start(launcher=JOBD)
    until(lambda: "Hello, world!" in daemon.output())


def test_init_overwrites_nothing(local_app):
    local_app.write_jobs(JOBS)
    files = [local_app.root / "jobs.py", local_app.config_path]
    before = [file.read_text() for file in files]
    assert "exists already" in local_app.run("init", code=1).stderr
    assert "dispatch example_jobs.greet" in local_app.run("init", "-c", "other.yaml").stdout
    assert [file.read_text() for file in files] == before


def test_only_migrate_makes_a_store(app):
    app.write_jobs(JOBS)
    for command in (["failed", "--json"], ["dispatch", "jobs.slow"]):
        done = app.run(*command, code=78)
        assert "jobd migrate" in done.stderr
        assert done.stdout == ""
    assert "no store" in app.json("status", code=69)["store_error"]
    assert app.json("migrate")["store"] == app.client.store.label
    assert list(app.json("status", code=69)["queues"]) == ["default"]


def test_config_and_env_go_before_or_after_the_command(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure(state_dir=str(app.state_dir), environments={"big": {"main": {"timeout": 100}}})
    app.config_path.rename(app.root / "other.yaml")
    for words in ("-c other.yaml --env big check", "--env no check --config other.yaml --env big"):
        assert app.json(*words.split())["timeouts"][0]["supervisor_timeout"] == 100
    assert "no configuration file" in app.run("check", code=78).stderr


def test_check_shows_timeouts_and_warnings(local_app):
    local_app.write_jobs(JOBS)
    local_app.configure({"timeout": 100, "sleep": 3}, retry_after=130, queues={"spare": {}})
    done = local_app.run("check")
    assert ["default", "main", "90s", "100s", "130s"] in map(str.split, done.stdout.splitlines())
    assert "sleep" in done.stderr
    assert "no supervisor serves queue 'spare'" in done.stderr
    local_app.configure({"timeout": 20})
    assert "jobs.slow" in local_app.run("check", code=78).stderr


@pytest.mark.parametrize(
    ("command", "source", "error"),
    [(["check"], BROKEN, "no settings"), (["dispatch", "jobs.slow"], "sys.exit(0)", "SystemExit")],
)
def test_job_code_that_does_not_import(local_app, command, source, error):
    local_app.write_jobs(source)
    done = local_app.run(*command, code=1)
    assert error in done.stderr
    assert 'jobs.py", line' in done.stderr
    assert "loading.py" not in done.stderr


def test_what_job_code_prints_stays_out_of_the_result(local_app):
    app = local_app
    app.write_jobs(JOBS + "import atexit; print('a'); os.write(1, b'b'); atexit.register(print, 'c')")
    app.run("migrate")
    assert "jobs.slow" in app.json("check")["jobs"]
    printed = app.run("dispatch", "jobs.slow").stdout
    assert printed == app.json("show", printed.strip())["id"] + "\n"


def test_job_code_is_imported_by_the_workers_interpreter(local_app):
    wrapper = local_app.root / "python"
    wrapper.write_text(f'#!/bin/sh\nWRAPPED=$WRAPPED+ exec {shlex.quote(sys.executable)} "$@"\n')
    wrapper.chmod(0o755)
    local_app.configure(python="./python")
    local_app.write_jobs(JOBS + "note(os.environ.get('WRAPPED'))")
    local_app.run("check")
    assert local_app.notes() == [["+"]]


def test_dispatch_reads_arguments_by_annotation(local_app):
    app = local_app
    app.write_jobs(JOBS)
    app.configure(queues={"later": {}})
    app.start()
    app.run("dispatch", "jobs.record", "-5", "-1e-2", "day=2030-01-31", "text=007")
    assert until(app.notes) == [[-5, -0.01, "datetime.date(2030, 1, 31)", "007"]]
    stored = app.json("dispatch", "jobs.fragile", "--queue", "later", "--delay", "1h", "x")
    assert app.json("show", stored["id"])["queue"] == "later"
    assert app.count("delayed") == 1
    literal = app.run("dispatch", "--delay=1h", "jobs.fragile", "--", "--force").stdout.strip()
    assert app.json("show", literal)["args"] == ["--force"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("dispatch jobs.recrod 1", 1, "did you mean 'jobs.record'"),
        ("dispatch slow", 1, "did you mean 'jobs.slow'"),
        ("dispatch jobs.record one", 1, "argument number"),
        ("dispatch jobs.record 1 --queue defualt", 1, "did you mean 'default'"),
        ("dispatch jobs.fragile --dealy 5", 2, "--dealy"),
        ("dispatch jobs.slow --delay soon", 2, "soon"),
        ("failed --since yesterday", 2, "yesterday"),
        ("retry all abc", 2, "either ids"),
        ("retry all --queue defualt", 1, "did you mean 'default'"),
        ("failed --queue defualt --json", 1, "did you mean 'default'"),
        ("failed --group --queue defualt", 1, "did you mean 'default'"),
        ("jobs --queue defualt", 1, "did you mean 'default'"),
        ("lanes defualt", 1, "no queue"),
        ("retry abc --lane a", 2, "--lane"),
        ("clear defualt", 1, "did you mean 'default'"),
        ("pause default defualt", 1, "did you mean 'default'"),
        ("forget all --yes --error=", 2, "expected an error"),
        ("jobs --state asleep", 2, "asleep"),
        ("run main", 2, "--only"),
        ("run --only ,", 2, "needs a supervisor"),
        ("run --only mian", 78, "did you mean 'main'"),
        ("reload", 69, "no daemon is running"),
        ("show \udcff", 1, "there is no job"),
        ("health", 69, "no daemon is running"),
        ("terminate", 69, "no daemon is running"),
        ("forget all --yes --socket absent.sock", 69, "absent.sock"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(local_app, words, code, message):
    local_app.write_jobs(JOBS)
    local_app.client.store.prepare({"default": {}})
    done = local_app.run(*words.split(), code=code)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout == ""
    assert local_app.count("ready", "delayed") == 0


@each_store_and_route
def test_failed_and_show(app, failures):
    done = app.run("failed", "--json")
    assert done.stderr.count(DIRECTLY) == app.notices
    newest, *_ = listed = json.loads(done.stdout)
    assert ids_of(listed) == failures[::-1]
    assert " ".join(newest) == "id job queue args kwargs attempts reason error failed_at"
    assert ids_of(app.json("failed", "--limit", "2", "--since", "1h")) == failures[:0:-1]
    assert ids_of(app.json("failed", "--queue", "mail", "--job", "jobs.fragile")) == failures[2:]
    assert app.json("failed", "--job", "jobs.slow") == app.json("failed", "--since", "2999-01-01") == []
    listing, shown = app.run("failed").stdout, app.run("show", failures[2][:-1]).stdout
    assert "raise ValueError" in shown
    for text in (listing, shown):
        assert failures[2] in text
        assert app.client.store.label in text
    for text in (done.stdout, listing, shown, app.run("show", failures[2], "--json").stdout):
        assert "hunter22" not in text
        assert "********" in text


@each_store_and_route
def test_retry(app, failures):
    done = app.run("retry", failures[0], "0000", code=1)
    assert failures[0] in done.stdout
    assert "no job '0000'" in done.stderr
    assert app.json("retry", "all", "--queue", "mail")["count"] == 1
    if app.notices:
        app.write_jobs(JOBS)
        app.start()
    app.wait_drained()
    app.open("mended")
    assert app.json("retry", "all")["count"] == 3
    app.wait_drained()
    assert sorted(job_id for [job_id] in app.notes()) == sorted(failures)


@each_store_and_route
def test_forget(app, failures):
    waiting = app.dispatch("slow", options={"delay": 3600})
    assert "not failed" in app.run("forget", waiting, code=1).stderr
    assert "--yes" in app.run("forget", "all", code=1).stderr
    assert app.json("forget", failures[0])["ids"] == failures[:1]
    assert app.json("forget", "all", "--queue", "mail", input="y\n")["count"] == 1
    assert ids_of(app.json("failed")) == failures[1:2]
    assert "Forgot 1 job " in app.run("forget", "all", "--yes").stdout
    assert (app.count("failed"), app.count("delayed")) == (0, 1)


def test_many_failures_go_page_by_page(local_app):
    app = local_app
    ids, daemon = fail_jobs(app, range(1200))
    assert sorted(ids_of(app.json("failed"))) == sorted(ids)
    assert len(app.json("failed", "--limit", "450")) == 450
    assert "50 failed jobs" in app.run("failed").stdout
    head = subprocess.run(
        shlex.join([*JOBD, "failed", "--json"]) + " | head -1",
        **{"shell": True, "cwd": app.root, "env": app.env, "capture_output": True},
    )
    assert (head.stdout, head.stderr) == (b"[\n", b"")
    assert app.json("retry", "all")["count"] == 1200
    app.wait_drained()
    daemon.kill()
    done = app.run("forget", "all", "--yes")
    assert "1,200 jobs" in done.stdout
    assert done.stderr.count(DIRECTLY) == 1


def on_narrow_terminal(app, *arguments, stream="stdout"):
    screen, terminal = pty.openpty()
    env = app.env | {"COLUMNS": "60", "TERM": "xterm"}
    shown = b""
    with subprocess.Popen([*JOBD, *arguments], cwd=app.root, env=env, **{stream: terminal}) as process:
        os.close(terminal)
        with open(screen, "rb", 0) as reader, contextlib.suppress(OSError):  # EIO is a terminal's end
            while data := reader.read(4096):
                shown += data
    assert process.returncode == 0
    return shown.decode().replace("\r\n", "\n")


def test_job_text_stays_text(local_app):
    [job_id], _ = fail_jobs(local_app, [HOSTILE + "x" * 300])
    listing = local_app.run("failed", env={"COLUMNS": "40"}).stdout
    assert len(listing.splitlines()) == 3
    assert "[bold]x[/nope]" in listing
    assert ":smile:" + "x" * 300 in listing
    assert local_app.json("show", job_id)["args"][0].startswith(HOSTILE)
    for command in (["failed"], ["show", job_id], ["failed", "--json"]):
        for text in (local_app.run(*command).stdout, on_narrow_terminal(local_app, *command)):
            assert job_id in text
            assert not any(code in text for code in ("\x1b[2J", "\x9b", "\u202e", "\r"))


def test_status_and_health(app):
    app.write_jobs(JOBS)
    app.configure(queues={"spare": {}})
    daemon = app.start()
    job_id = app.dispatch("slow")
    until(app.notes)
    status = app.json("status")
    assert (status["state"], status["pid"]) == ("running", daemon.pid)
    assert status["queues"]["default"]["running"] == 1
    assert ids_of(status["workers"][0]["jobs"]) == [job_id]
    text = app.run("status").stdout
    assert job_id in text
    assert [line.split()[0] for line in text.splitlines() if "not served" in line] == ["spare"]
    assert "running" in app.run("health").stdout

    daemon.kill()
    status = app.json("status", code=69)
    assert (status["state"], status["pid"], status["workers"]) == ("stopped", None, [])
    assert status["queues"]["default"]["running"] == 1
    assert app.json("health", code=69)["healthy"] is False


def test_status_and_health_show_why_workers_cannot_start(local_app):
    local_app.write_jobs(BROKEN)
    daemon = local_app.spawn()
    until(lambda: "no settings" in daemon.output())
    for command in ("status", "health"):
        assert "no settings" in local_app.run(command, code=1).stdout


def test_socket_commands_need_only_the_socket(local_app):
    local_app.write_jobs(JOBS)
    local_app.start()
    local_app.configure(store="${UNSET_IN_THIS_SHELL}", typo=1)
    assert local_app.json("failed") == []
    local_app.config_path.unlink()
    assert local_app.json("--socket", ".jobd/jobd.sock", "status")["state"] == "running"


def test_run_refuses_a_socket_as_a_wrong_command_line(local_app):
    assert "state_dir" in local_app.run("run", "--socket", "elsewhere.sock", code=2).stderr


def test_terminate_waits_for_the_running_job(local_app):
    app = local_app
    app.write_jobs(JOBS)
    daemon = app.start()
    app.dispatch("slow")
    until(app.notes)
    assert "1 job to finish" in app.run("terminate").stdout
    assert "still stopping" in app.run("terminate", "--wait", "--timeout", "50ms", code=1).stderr
    command = [*JOBD, "terminate", "--wait"]
    with subprocess.Popen(command, cwd=app.root, env=app.env, stdout=subprocess.PIPE) as waiter:
        waiter.stdout.readline()
        app.open("go")
        assert waiter.wait(30) == 0
    assert not is_alive(daemon.pid)
    assert daemon.wait() == 0
    assert app.notes() == [["started"], ["finished"]]


def test_a_frozen_daemon_is_not_waited_for(local_app):
    local_app.write_jobs(JOBS)
    local_app.start().signal(signal.SIGSTOP)
    assert "did not answer" in local_app.run("status", code=69).stderr


def test_a_long_state_dir(tmp_path):
    root = tmp_path / ("long" * 40)
    root.mkdir()
    with contextlib.closing(App(root, {})) as app:
        app.write_jobs(JOBS)
        daemon = app.start()
        assert app.json("status")["pid"] == daemon.pid
        assert app.json("terminate", "--wait")["exited"] is True
