"""The readers. Each checks only the keys that it uses, so a typo elsewhere never locks an operator out."""

import os
from typing import Any

from jobd.config import paths
from jobd.config.document import Document
from jobd.config.environments import every_supervisor, selected_supervisors
from jobd.config.parsers import Section, Table, section
from jobd.config.places import working_directory
from jobd.config.schedule import selected_entries
from jobd.config.schema import CLIENT_FILE, FILE
from jobd.config.store_address import DEFAULT_STORE, is_same_file, sqlite_url
from jobd.config.supervisors import (
    check_timeout,
    default_retry_after,
    is_on,
    queue_names,
    supervisor_settings,
)
from jobd.core.settings import (
    ClientSettings,
    QueueLimits,
    QueueSettings,
    Retention,
    Settings,
    StoreAddress,
    SupervisorSettings,
)


def load_settings(path: str, environment: str | None, directory: str | None = None) -> Settings:
    """Everything that the daemon needs. `directory` is the unresolved working directory."""
    document = Document(path, environment)
    root = _read(document, FILE)
    running = _running_supervisors(root)
    supervisors = {name: supervisor_settings(name, keys) for name, keys in running.items()}
    queues = _queues(root)
    longest_timeouts = _check_timeouts(root, queues, running, supervisors)
    settings = Settings(
        environment=document.environment,
        state_dir=paths.state_dir(root),
        release=paths.release(root, directory or working_directory()),
        client=_client_settings(root, queues),
        queues={
            name: _queue_settings(root, queue, longest_timeouts.get(name, 0))
            for name, queue in queues.items()
        },
        supervisors=supervisors,
        warnings=tuple(document.warnings),
        schedule=selected_entries(root),
        retention=Retention(**root.values["retention"].values if "retention" in root.values else {}),
        alerts=root.get("alerts"),
        outbox=tuple(dict.fromkeys(root.get("outbox", ()))),
    )
    if any(is_same_file(settings.client.store.url, url) for url in settings.outbox):
        root.at("outbox").fault(
            "expected the application's own database, found the store's file. Two copies of SQLite in one "
            "process cancel each other's locks, so give `store` a file of its own"
        )
    document.raise_faults()
    return settings


def load_client_settings(path: str, environment: str | None) -> ClientSettings:
    document = Document(path, environment)
    root = _read(document, CLIENT_FILE, *CLIENT_FILE)
    settings = _client_settings(root, _queues(root))
    document.raise_faults()
    return settings


def load_store_address(path: str, environment: str | None) -> StoreAddress:
    document = Document(path, environment)
    address = _store_address(_read(document, FILE, "name", "store"))
    document.raise_faults()
    return address


def load_state_dir(path: str, environment: str | None) -> str:
    document = Document(path, environment)
    state_dir = _state_dir(document)
    document.raise_faults()
    return state_dir


def _read(document: Document, table: Table, *only: str) -> Section:
    root = document.root.read(section(table, *only))
    if root is None:
        document.raise_faults()
    return root or Section(document.root)


def _state_dir(document: Document) -> str:
    return paths.state_dir(_read(document, FILE, "state_dir"))


def _store_address(root: Section) -> StoreAddress:
    url = root.get("store", DEFAULT_STORE)
    if url == DEFAULT_STORE and root.is_sound("store"):
        url = sqlite_url(os.path.join(_state_dir(root.place.document), "jobd.db"))
    return StoreAddress(url, root.get("name")) if "name" in root.values else StoreAddress(url)


def _queues(root: Section) -> dict[str, Section]:
    """Every queue that exists in any environment, with its keys under `queues`."""
    queues = dict(root.values["queues"].values) if "queues" in root.values else {}
    for supervisor in every_supervisor(root):
        for name in queue_names(supervisor):
            queues.setdefault(name, Section(supervisor.place))
    return queues


def _client_settings(root: Section, queues: dict[str, Section]) -> ClientSettings:
    limits = {name: QueueLimits(**_fields(queue, QueueLimits)) for name, queue in queues.items()}
    return ClientSettings(_store_address(root), limits, uses_outbox="outbox" in root.places)


def _queue_settings(root: Section, queue: Section, longest_timeout: float) -> QueueSettings:
    inherited: dict[str, Any] = {
        "retry_after": root.get("retry_after") or default_retry_after(longest_timeout)
    }
    return QueueSettings(**inherited | _fields(queue, QueueSettings))


def _fields(queue: Section, struct: type[QueueLimits | QueueSettings]) -> dict[str, Any]:
    return {key: value for key, value in queue.values.items() if key in struct.__struct_fields__}


def _running_supervisors(root: Section) -> dict[str, Section]:
    selected = selected_supervisors(root)
    running = {name: supervisor for name, supervisor in (selected or {}).items() if is_on(supervisor)}
    listed: Section | None = root.get("supervisors")
    all_read = listed.is_sound(*listed.places) if listed else root.is_sound("supervisors")
    if not running and selected is not None and all_read:
        root.at("supervisors").fault(
            f"expected a supervisor to run in environment {root.place.document.environment!r}, "
            f"found {'only ones with 0 processes' if selected else 'none'}"
        )
    return running


def _check_timeouts(
    root: Section,
    queues: dict[str, Section],
    running: dict[str, Section],
    supervisors: dict[str, SupervisorSettings],
) -> dict[str, float]:
    """Check each supervisor against each of its queues, and give each queue's longest timeout."""
    longest: dict[str, float] = {}
    for name, supervisor in supervisors.items():
        for queue in supervisor.queues:
            source = queues[queue] if "retry_after" in queues[queue].places else root
            check_timeout(supervisor, running[name], queue, source)
            longest[queue] = max(longest.get(queue, 0), supervisor.timeout)
    return longest
