"""The ways to reach a receiver."""

import contextlib
import html
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import json

from jobd.core.settings import Settings
from jobd.core.text import one_line
from jobd.core.version import __version__
from jobd.ops import views
from jobd.ops.alerts import Alert, alert_view


def notice(alert: Alert, receiver: str, settings: Settings) -> bytes:
    was_told = bool(alert.told.get(receiver))
    if alert.cleared_at:
        heading = "Cleared" if was_told else "Fired and cleared"
    else:
        heading = "Still firing" if was_told else "Firing"
    name = settings.client.store.name
    text = f"[{name}, {settings.environment}] {heading}: {alert.message}"
    if alert.owner:
        text += f". Owner: {alert.owner}"
    fields = {
        "text": html.escape(one_line(text), quote=False),  # Slack acts on & < > alone
        "state": "cleared" if alert.cleared_at else "firing",
        "cleared_at": alert.cleared_at and views.timestamp(alert.cleared_at),
        "name": name,
        "environment": settings.environment,
        "host": socket.gethostname(),
    }
    return json.encode(fields | alert_view(alert)) + b"\n"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST becomes a GET, which would look like a delivery and be none."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def call_url(url: str, timeout: float, body: bytes | None = None) -> None:
    headers = {"User-Agent": f"jobd/{__version__}"} | ({"Content-Type": "application/json"} if body else {})
    opener = urllib.request.build_opener(*[_NoRedirects] if body else [])
    opener.open(urllib.request.Request(url, body, headers), timeout=timeout).close()


def run_command(command: Sequence[str], folder: str, timeout: float, body: bytes) -> None:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            process.communicate(body, timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise TimeoutError from None
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def failure_of(send: Callable[[], None]) -> str | None:
    """Why sending failed, if it did. Never in an exception's own words, which may quote the URL."""
    try:
        send()
    except urllib.error.HTTPError as error:
        error.close()
        return f"HTTP status {error.code}"
    except subprocess.CalledProcessError as error:
        return f"exit code {error.returncode}"
    except Exception as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        return type(cause).__name__
    return None
