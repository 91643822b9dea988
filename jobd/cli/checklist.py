"""The items of docs/checklist.md that can be read from the configuration and this host."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from jobd.core.settings import AlertSettings, Settings

_IN_MEMORY = {"tmpfs", "ramfs"}
_NETWORKED = {"nfs", "nfs4", "cifs", "smb3", "9p", "afs", "ceph", "lustre", "fuse.glusterfs", "fuse.sshfs"}


def unmet_items(settings: Settings) -> list[str]:
    if settings.environment == "local":
        return []
    return [*_alerts(settings), *_limits(settings), *_files(settings)]


def _alerts(settings: Settings) -> Iterator[str]:
    alerts = settings.alerts or AlertSettings()
    if not (alerts.webhook or alerts.command):
        yield "alerts has no webhook or command, so nobody is told when jobs fail"
    if not alerts.heartbeat:
        yield "alerts has no heartbeat, so nobody is told when the daemon is down"
    if queues := [name for name, queue in settings.queues.items() if not queue.wait_alert]:
        yield f"no wait_alert on {_named('queue', queues)}, so jobs can wait unnoticed"


def _limits(settings: Settings) -> Iterator[str]:
    if queues := [name for name, limits in settings.client.queues.items() if not limits.max_size]:
        yield f"no max_size on {_named('queue', queues)}, so a backlog can fill the store"
    if supervisors := [name for name, supervisor in settings.supervisors.items() if not supervisor.memory]:
        yield f"no memory limit on {_named('supervisor', supervisors)}, so a leak grows unchecked"


def _files(settings: Settings) -> Iterator[str]:
    scheme, _, path = settings.client.store.url.partition(":")
    if scheme == "sqlite":
        kind = _file_system(Path(os.path.realpath(path)))
        if kind in _IN_MEMORY:
            yield f"the SQLite store is in memory ({kind}), so a reboot loses every job"
        elif kind in _NETWORKED:
            yield f"the SQLite store is on a network file system ({kind}), which can corrupt it"
    if os.path.isdir(settings.state_dir) and os.stat(settings.state_dir).st_mode & 0o007:
        yield f"state_dir {settings.state_dir} is open to other users. Close it with `chmod o=`"


def _file_system(path: Path) -> str | None:
    """Of the nearest mount above `path`, which need not exist yet. A later mount hides an earlier one."""
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), None)


def _named(noun: str, names: list[str]) -> str:
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(names)}"
