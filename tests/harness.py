"""A throwaway application, with real daemons."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time

import msgspec
import psutil
import yaml

import jobd
from jobd.daemon.options import RunOptions
from jobd.ops.jobs import Show
from jobd.ops.protocol import SOCKET_NAME, short_address

JOBD = [sys.executable, "-P", "-m", "jobd"]

PRELUDE = '''
import asyncio, json, os, signal, subprocess, sys, time
import jobd

def note(*values):
    """Append one record to the file that `App.notes` reads."""
    descriptor = os.open(NOTES, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.write(descriptor, json.dumps(values, default=repr).encode() + b"\\n")
    os.close(descriptor)

def wait_for(gate):
    """Block until the test calls `App.open(gate)`."""
    while not os.path.exists(os.path.join(os.path.dirname(NOTES), gate)):
        time.sleep(0.005)
'''


def until(condition, timeout=30):
    """Wait for a true value, and return it."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still {value!r} after {timeout} s"
        time.sleep(min(0.01 + waited / 10, 0.05))
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _whole_lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


class Daemon:
    """A daemon that logs JSON to a file."""

    def __init__(self, app, command, env, log_path, **popen):
        self.app = app
        self.log_path = log_path
        with open(log_path, "w") as log:
            self.process = subprocess.Popen(
                command,
                **{"cwd": app.root, "env": env, "stdout": log, "stderr": log, "start_new_session": True}
                | popen,
            )
        self.pid = self.process.pid

    def output(self):
        return self.log_path.read_text()

    def events(self, name):
        lines = _whole_lines(self.log_path)
        return [json.loads(line) for line in lines if line.startswith("{") and f'"event":"{name}"' in line]

    def wait_running(self):
        until(lambda: self.events("daemon_running") or self.process.poll() is not None)
        assert self.events("daemon_running"), self.output()
        return self

    def worker_pids(self):
        return [event["worker"] for event in self.events("worker_started") if is_alive(event["worker"])]

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=30):
        return self.process.wait(timeout)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


class App:
    """A folder with `jobd.yaml` and `jobs.py`. Jobs are named `jobs.<function>`."""

    def __init__(self, root, store):
        """`store` holds the `store` and `name` keys."""
        self.root = root
        self.store = store
        self.config_path = root / "jobd.yaml"
        self.state_dir = root / ".jobd"
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("JOBD_")}
        self.env |= {"PWD": str(root), "COLUMNS": "200"}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile jobd anew
        self.daemons = []
        self._client = None
        self.configure()

    def write_jobs(self, source, name="jobs.py"):
        """The source can use `note`, `wait_for` and the prelude's imports."""
        path, draft = self.root / name, self.root / "draft"
        path.with_name("__pycache__").touch()  # keeps out bytecode, which tells versions apart by the second
        draft.write_text(f"NOTES = {str(self.root / 'notes')!r}{PRELUDE}{textwrap.dedent(source)}")
        draft.replace(path)  # a booting worker never meets half a file

    def configure(self, main=None, **keys):
        """`main` holds the keys of the one default supervisor; `keys` are top-level ones."""
        document = {"imports": ["jobs"], "supervisors": {"main": {"backoff": [0]} | (main or {})}}
        self.config_path.write_text(yaml.safe_dump(document | self.store | keys, sort_keys=False))
        self._close_client()

    @property
    def client(self):
        """Made on first use, with the store."""
        if self._client is None:
            self._client = jobd.Client(self.config_path)
            self._client.store.migrate()
        return self._client

    def call(self, function, *args, options=None, **kwargs):
        return jobd.ref(f"jobs.{function}", **options or {}).bind(*args, **kwargs)

    def dispatch(self, function, *args, **kwargs):
        return self.client.dispatch(self.call(function, *args, **kwargs))

    def dispatch_each(self, function, values, **options):
        return self.client.dispatch_many(self.call(function, value, options=options) for value in values)

    def spawn(self, *arguments, launcher=None, env=None, **popen):
        """`launcher` stands for `jobd`. With neither it nor arguments, this starts what `jobd run` execs."""
        if arguments or launcher:
            command = [*(launcher or JOBD), "run", "--log-format", "json", *arguments]
        else:
            options = RunOptions(str(self.config_path), str(self.root), log_format="json")
            command = [sys.executable, "-P", "-m", "jobd.daemon", msgspec.json.encode(options)]
        log_path = self.root / f"daemon-{len(self.daemons)}.log"
        self.daemons.append(Daemon(self, command, self.env | (env or {}), log_path, **popen))
        return self.daemons[-1]

    def start(self, *arguments, **options):
        return self.spawn(*arguments, **options).wait_running()

    def run(self, *arguments, code=0, env=None, **options):
        """A `jobd` command, which must exit with `code`."""
        return self._run([*JOBD, *arguments], code, env, options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def python(self, source, code=0, env=None, **options):
        """A script, as the application would run it; `jobs` is imported."""
        return self._run(
            [sys.executable, "-c", "import jobd, jobs\n" + textwrap.dedent(source)], code, env, options
        )

    def _run(self, command, code, env, options):
        defaults = {"cwd": self.root, "env": self.env | (env or {}), "timeout": 60, "input": ""}
        done = subprocess.run(command, capture_output=True, text=True, **defaults | options)
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def socket_address(self):
        return short_address(str(self.state_dir / SOCKET_NAME))

    def ask(self, request):
        """The daemon's result for one of the requests in `jobd.ops`."""
        with self.socket_address() as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(address)
            connection.sendall(msgspec.json.encode(request) + b"\n")
            with connection.makefile("rb") as replies:
                reply = json.loads(replies.readline())
        assert not reply.get("error"), reply
        return reply["result"]

    def show(self, job_id):
        """What `jobd show --json` gives, read straight from the store."""
        return Show(job_id).perform(self.client.store)

    def wait_failed(self, job_id):
        until(lambda: self.show(job_id)["state"] == "failed")
        return self.show(job_id)

    def wait_succeeded(self, job_id):
        until(lambda: all(job.state == "failed" for job in self.client.store.get([job_id])))
        assert not self.client.store.get([job_id]), self.show(job_id)

    def wait_notes(self, kind, count=1):
        until(lambda: len(self.notes(kind)) >= count)
        return self.notes(kind)

    def notes(self, kind=None):
        """What jobs have noted; with a kind, the rest of each record that starts with it."""
        records = [json.loads(line) for line in _whole_lines(self.root / "notes")]
        return records if kind is None else [record[1:] for record in records if record[0] == kind]

    def open(self, gate):
        (self.root / gate).touch()

    def count(self, *states):
        """Jobs in all queues that are `ready`, `delayed`, `running` or `failed`."""
        return sum(
            getattr(counts, state) for counts in self.client.store.counts().values() for state in states
        )

    def wait_drained(self, timeout=60):
        until(lambda: not self.count("ready", "delayed", "running"), timeout)

    def close(self):
        for daemon in self.daemons:
            with contextlib.suppress(ProcessLookupError):
                daemon.kill()
            print(f"--- {daemon.log_path.name}\n{daemon.output()[-4000:]}")
        self._close_client()

    def _close_client(self):
        if self._client is not None:
            self._client.close()
        self._client = None


@contextlib.contextmanager
def running_app(tmp_path_factory, source, main=None, **keys):
    """An application with its daemon up, for a module's tests to share."""
    with contextlib.closing(App(tmp_path_factory.mktemp("app"), {})) as app:
        app.write_jobs(source)
        app.configure(main, **keys)
        app.start()
        yield app
