"""Making a new installation, and its store."""

import os
import shlex

from jobd import config
from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.target import Target
from jobd.core.errors import JobdError
from jobd.store import open_store
from jobd.store.files import make_shared_directory
from jobd.store.outbox import Outbox

_STARTER_CONFIG = """\
imports: [{module}]  # the modules or packages that define jobs

supervisors:
  main:
    queue: [default]
    processes: 2
    tries: 3
    timeout: 60  # seconds until a worker that is stuck in a job is killed
    backoff: [10, 30, 120]
"""

_STARTER_JOBS = """\
import jobd


@jobd.job
def greet(name: str) -> None:
    print(f"Hello, {name}!")
"""


def init(target: Target, json: AsJson = False) -> None:
    """Write a starter configuration and job module, and create their store."""
    named = target.config or os.environ.get("JOBD_CONFIG")
    path = os.path.abspath(os.path.expanduser(named or "jobd.yaml"))
    # A new ./jobd.yaml would hide config/jobd.yaml.
    for taken in filter(os.path.lexists, [path] if named else [path, "config/jobd.yaml"]):
        raise JobdError(f"{taken} exists already, so nothing was written. `jobd migrate` creates its store")
    folder = os.path.dirname(path)
    own_jobs = any(os.path.lexists(os.path.join(folder, name)) for name in ("jobs.py", "jobs"))
    module = "example_jobs" if own_jobs else "jobs"
    files = {os.path.join(folder, f"{module}.py"): _STARTER_JOBS, path: _STARTER_CONFIG.format(module=module)}
    for file, text in files.items():
        _create(file, text)
        if not json:
            output.say(f"Wrote {file}")
    store = _prepare_store(path, target.env)
    if json:
        return output.as_json({"files": list(files), "store": store})
    jobd = f"jobd -c {shlex.quote(target.config)}" if target.config else "jobd"
    output.say(f"Created the store {store}\n\nNext:\n  {jobd} dispatch {module}.greet world\n  {jobd} run")


def migrate(target: Target, json: AsJson = False) -> None:
    """Create or upgrade the store, and make the outbox's tables."""
    store = _prepare_store(target.config_path, target.env)
    outboxes = _prepare_outboxes(target.config_path, target.env)
    if json:
        return output.as_json({"store": store} | ({"outboxes": outboxes} if outboxes else {}))
    output.say(f"The store {store} is up to date.")
    for outbox in outboxes:
        output.say(f"The outbox {outbox} is up to date.")


def _prepare_outboxes(config_path: str, environment: str | None) -> list[str]:
    """Returns their labels."""
    client = config.load_client_settings(config_path, environment)
    urls = config.load_settings(config_path, environment).outbox if client.uses_outbox else ()
    outboxes = [Outbox(url, client.store.name) for url in urls]
    for outbox in outboxes:
        outbox.migrate()
        outbox.close()
    return [outbox.label for outbox in outboxes]


def _create(path: str, text: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "x") as file:
            file.write(text)
    except OSError as error:
        raise JobdError(f"can't write {path}: {error.strerror}") from None


def _prepare_store(config_path: str, environment: str | None) -> str:
    """Returns the store's label."""
    settings = config.load_client_settings(config_path, environment)
    state_dir = config.load_state_dir(config_path, environment)
    make_shared_directory(state_dir)
    store = open_store(settings.store)
    store.prepare(settings.queues)
    store.close()
    return store.label
