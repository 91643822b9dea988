"""Django inside a worker."""

import asyncio
import os
from collections.abc import Iterator

import django
from asgiref.sync import SyncToAsync
from django.apps import apps
from django.conf import settings
from django.db import close_old_connections, connections, reset_queries
from django.utils.module_loading import module_has_submodule

from jobd.client.hooks import middleware
from jobd.client.run import Run
from jobd.core.errors import ConfigError


def set_up() -> list[str]:
    """Returns the names of the installed apps' `jobs` modules."""
    if not (os.environ.get("DJANGO_SETTINGS_MODULE") or settings.configured):
        raise ConfigError(
            "imports: jobd.integrations.django needs DJANGO_SETTINGS_MODULE in the daemon's environment"
        )
    middleware(_fresh_connections)  # first, so that it goes around the application's
    django.setup()
    return [f"{app.name}.jobs" for app in apps.get_app_configs() if module_has_submodule(app.module, "jobs")]


def _fresh_connections(run: Run) -> Iterator[None]:
    _tidy()
    try:
        yield
    finally:
        _tidy()


def _tidy() -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        reset_queries()
        close_old_connections()
    else:
        SyncToAsync.single_thread_executor.submit(_close_broken)


def _close_broken() -> None:
    """Async jobs share one thread's connections, so one that is merely old may be in use."""
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None and not connection.is_usable():
            connection.close()
