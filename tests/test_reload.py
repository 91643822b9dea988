import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import venv
from pathlib import Path

import pytest
import yaml

import jobd
from jobd.ops.requests import Health, Reload, Status
from tests.harness import is_alive, until

DEPLOY = Path(__file__).parent.parent / "examples" / "deploy.sh"

JOBS = """
@jobd.job
def short(number: int):
    note("short", number, VERSION)

@jobd.job
def long():
    note("long began")
    wait_for("finish")
    note("long ended", VERSION, jobd.current().attempt, jobd.current().stopping)

@jobd.job
def where():
    note("where", VERSION, sys.prefix, os.getcwd())
"""


def version(number):
    return f"VERSION = {number}\n{JOBS}"


def where(app):
    """The version, virtual environment and working directory that a new job meets."""
    seen = len(app.notes("where"))
    app.dispatch("where")
    return app.wait_notes("where", seen + 1)[-1]


def test_a_reload_under_load_loses_nothing_and_cuts_nothing_short(app):
    app.write_jobs(version(1))
    app.configure({"processes": 2})
    daemon = app.start()
    long = app.dispatch("long")
    app.wait_notes("long began")
    sent, done = [], threading.Event()

    def produce():
        while not done.wait(0.002):
            sent.extend(app.dispatch_each("short", range(len(sent), len(sent) + 10)))

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        app.wait_notes("short", 50)
        app.write_jobs(version(2))
        app.run("reload")
        later = len(sent) + 10  # one batch may have been on its way
        app.wait_notes("short", later + 50)
    finally:
        done.set()
        producer.join()
    (old,) = [
        worker for worker in app.json("status")["workers"] if long in [job["id"] for job in worker["jobs"]]
    ]
    assert old["state"] == "leaving"
    app.open("finish")
    app.wait_drained()

    assert app.notes("long ended") == [[1, 1, False]]
    assert sorted(number for number, *_ in app.notes("short")) == list(range(len(sent)))
    assert {ran_on for number, ran_on in app.notes("short") if number >= later} == {2}
    assert not app.count("failed")
    until(lambda: not is_alive(old["pid"]) and len(daemon.worker_pids()) == 2)


def test_old_workers_take_jobs_until_the_new_have_booted_and_a_later_sighup_wins(local_app):
    app = local_app
    app.write_jobs(version(1))
    daemon = app.start()
    app.write_jobs(version(2) + "note('booting'); wait_for('never')")
    daemon.signal(signal.SIGHUP)
    app.wait_notes("booting")
    assert where(app)[0] == 1

    app.write_jobs(version(3))
    app.configure({"processes": 2})
    daemon.signal(signal.SIGHUP)
    until(lambda: daemon.events("reloaded"))
    assert where(app)[0] == 3
    until(lambda: [worker["state"] for worker in app.ask(Status())["workers"]] == ["ready"] * 2)


def test_a_stop_during_a_reload_ends_both_releases(local_app):
    local_app.write_jobs(version(1))
    daemon = local_app.start()
    local_app.write_jobs(version(2) + "note('booting', os.getpid()); wait_for('never')")
    daemon.signal(signal.SIGHUP)
    [[booting]] = local_app.wait_notes("booting")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0
    assert not is_alive(booting)
    assert "stopping" in daemon.events("reload_refused")[0]["error"]


def test_a_refused_reload_gives_the_reason_and_leaves_the_old_workers(local_app):
    app = local_app
    app.write_jobs(version(1))
    daemon = app.start()
    workers = daemon.worker_pids()
    socket = str(app.state_dir / "jobd.sock")
    for source, keys, code, reason in [
        ("import no_such_module", {}, 1, "no_such_module"),
        ("os._exit(3)", {}, 1, "exited with code 3"),
        ("@jobd.job(timeout=600)\ndef endless(): ...", {}, 78, "jobs.endless"),
        ("", {"retry_after": 5}, 78, "retry_after"),
        ("", {"store": f"sqlite://{app.root}/other.db"}, 78, "can't change store"),
        ("", {"name": "other"}, 78, "can't change name"),
        ("", {"state_dir": str(app.root / "other")}, 78, "can't change state_dir"),
    ]:
        app.write_jobs(version(2) + source)
        app.configure(**keys)
        assert reason in app.run("reload", "--socket", socket, code=code).stderr
    app.configure()
    assert where(app)[0] == 1
    assert daemon.worker_pids() == workers
    assert app.ask(Health())["healthy"]


def test_watch_follows_code_and_configuration_and_outlives_broken_code(local_app):
    app = local_app
    app.write_jobs("broken(")
    daemon = app.spawn("--watch")
    until(lambda: daemon.events("worker_boot_failed"))
    app.write_jobs(version(1))
    daemon.wait_running()
    app.write_jobs(version(2))
    until(lambda: where(app)[0] == 2)
    app.configure({"processes": 2})
    until(lambda: [worker["state"] for worker in app.ask(Status())["workers"]] == ["ready"] * 2)


class Site:
    """Releases behind a `current` symlink, each with its own jobd in its own virtual environment."""

    def __init__(self, app):
        self.app = app
        self.current = app.root / "current"

    def release(self, number, source="", **keys):
        folder = self.app.root / "releases" / str(number)
        venv.create(folder / ".venv", symlinks=True)
        (packages,) = folder.glob(".venv/lib/*/site-packages")
        (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        shutil.copytree(Path(jobd.__file__).parent, packages / "jobd")
        self.app.write_jobs(version(number) + source, folder / "jobs.py")
        document = yaml.safe_load(self.app.config_path.read_text()) | {"state_dir": str(self.app.state_dir)}
        (folder / "jobd.yaml").write_text(yaml.safe_dump(document | keys))
        return folder

    def link(self, folder):
        self.current.unlink(missing_ok=True)
        self.current.symlink_to(folder)

    def start(self, folder, *arguments, python=None):
        self.link(folder)
        launcher = [python or self.current / ".venv/bin/python", "-P", "-m", "jobd"]
        return self.app.start(*arguments, launcher=launcher, cwd=self.current, env={"PWD": str(self.current)})

    def deploy(self, folder):
        command = [DEPLOY, folder, self.current]
        return subprocess.run(command, env=self.app.env, capture_output=True, text=True, timeout=60)

    def assert_runs(self, folder):
        assert self.current.resolve() == folder
        assert where(self.app) == [int(folder.name), str(folder / ".venv"), str(folder)]


@pytest.fixture
def site(local_app):
    return Site(local_app)


@pytest.mark.parametrize("keys", [{}, {"python": ".venv/bin/python"}], ids=["own venv", "python key"])
def test_it_follows_the_symlink_and_needs_nothing_of_a_deleted_release(site, keys):
    app = site.app
    first, second, third = (site.release(number, **keys) for number in (1, 2, 3))
    daemon = site.start(first, python=sys.executable if keys else None)
    app.dispatch("long")
    app.wait_notes("long began")
    site.link(second)
    assert app.ask(Reload())["release"] == str(second)
    site.assert_runs(second)
    releases = {worker["release"]: worker["state"] for worker in app.ask(Status())["workers"]}
    assert releases == {str(first): "leaving", str(second): "ready"}
    app.open("finish")
    until(lambda: len(daemon.worker_pids()) == 1)

    shutil.rmtree(first)
    site.link(third)
    os.kill(*daemon.worker_pids(), signal.SIGKILL)
    until(lambda: daemon.events("worker_crashed"))
    assert where(app)[:2] == [2, str(second / ".venv")], "a replacement worker left its release"
    app.ask(Reload())
    site.assert_runs(third)
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0


def test_it_follows_the_symlink_when_the_configuration_lies_above_the_releases(site):
    app = site.app
    first, second, third = (site.release(number) for number in (1, 2, 3))
    site.start(first, "--config", str(app.config_path))
    site.link(second)
    app.ask(Reload())
    site.assert_runs(second)

    shutil.rmtree(third / ".venv")
    site.link(third)
    assert f"{third}/.venv/bin/python" in app.run("reload", code=78).stderr


def test_the_deploy_script_switches_only_to_a_release_that_works(site):
    app = site.app
    first = site.release(1, "@jobd.job\ndef dropped(): ...")
    site.start(first)
    waiting = app.dispatch("dropped", options={"delay": 3600})
    second = site.release(2)
    refused = site.deploy(second)
    assert refused.returncode == 1
    assert "jobs.dropped" in refused.stdout + refused.stderr
    site.assert_runs(first)
    app.run("cancel", waiting)

    upgrade = site.release(3)
    next(upgrade.glob(".venv/**/jobd/core/version.py")).write_text('__version__ = "99.0"\n')
    refused = site.deploy(upgrade)
    assert refused.returncode == 1
    assert "jobd version 99.0" in refused.stderr
    site.assert_runs(first)

    done = site.deploy(second)
    assert done.returncode == 0, done.stderr
    site.assert_runs(second)
