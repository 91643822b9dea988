"""Starting, reloading and stopping a daemon, and recovering a dead one's jobs."""

import os
import select
import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, BadParameter, Option

from jobd import config
from jobd.cli import output
from jobd.cli.command import AsJson, duration_option, own_interpreter
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.errors import JobdError
from jobd.core.records import to_json
from jobd.core.text import printable
from jobd.core.units import show_seconds
from jobd.daemon.options import RunOptions
from jobd.ops.fleet import Recover
from jobd.ops.requests import Reload, Terminate


class LogFormat(StrEnum):
    text = "text"
    json = "json"


def run(
    target: Target,
    log_format: Annotated[LogFormat, Option(help="How log lines are written.")] = LogFormat.text,
    drain_timeout: Annotated[
        float | None, duration_option("Put back jobs that are still running this long after a stop request.")
    ] = None,
    until_empty: Annotated[
        bool, Option("--until-empty", help="Exit once no job is ready or running.")
    ] = False,
    only: Annotated[
        list[str] | None, Option(metavar="SUPERVISOR...", help="Run just these supervisors.")
    ] = None,
    # An option takes one word, so those after the first arrive as arguments.
    more: Annotated[list[str] | None, Argument(hidden=True, metavar="--only SUPERVISOR")] = None,
    watch: Annotated[bool, Option("--watch", help="Reload when files change, for development.")] = False,
) -> None:
    """Run the daemon in the foreground."""
    if sys.platform != "linux":
        raise JobdError(f"the daemon runs only on Linux, and this is {sys.platform}. Run it in a container")
    if target.socket:
        raise BadParameter("the daemon's socket is always in state_dir; set that in place of --socket")
    supervisors = _supervisors(only or [], more or [])
    options = RunOptions(
        target.config_path,
        config.working_directory(),
        target.env,
        log_format.value,
        drain_timeout,
        until_empty=until_empty,
        only=supervisors,
        watch=watch,
    )
    python = own_interpreter()
    os.execv(python, [python, "-P", "-m", "jobd.daemon", to_json(options)])


def _supervisors(only: list[str], more: list[str]) -> tuple[str, ...]:
    if more and not only:
        raise BadParameter(f"unexpected argument {more[0]!r}. Supervisors go after --only")
    names = [printable(name.strip()) for word in only + more for name in word.split(",") if name.strip()]
    if only and not names:
        raise BadParameter("--only needs a supervisor's name")
    return tuple(dict.fromkeys(names))


def reload(target: Target, json: AsJson = False) -> None:
    """Move new work to the code and configuration now on disk, with no pause."""
    operator = Operator(target)
    result = operator.ask(Reload())
    if json:
        return output.as_json(result | {"store": operator.store_label})
    for warning in result["warnings"]:
        output.note(f"warning: {warning}")
    output.say(f"Reloaded daemon {result['pid']} on {operator.store_label}. New jobs run {result['release']}")


def terminate(
    target: Target,
    wait: Annotated[bool, Option("--wait", help="Return once the daemon has exited.")] = False,
    timeout: Annotated[
        float | None, duration_option("Wait at most this long, then exit 1. The daemon goes on stopping.")
    ] = None,
    json: AsJson = False,
) -> None:
    """Let running jobs finish, then stop the daemon."""
    operator = Operator(target)
    wait = wait or timeout is not None
    with operator.connect() as connection:
        result = operator.ask_on(connection, Terminate())
        daemon = f"daemon {result['pid']}"
        if not json:
            running = output.counted(result["running"], "job")
            output.say(f"Stopping {daemon} on {operator.store_label}, with {running} to finish.")
        # The daemon sends nothing more, so the connection turns readable only as it exits.
        exited = wait and bool(select.select([connection], [], [], timeout)[0])
    if json:
        output.as_json(result | {"store": operator.store_label, "exited": exited})
    elif exited:
        output.say("It has exited.")
    if timeout is not None and not exited:
        raise JobdError(f"{daemon} is still stopping after {show_seconds(timeout)}; no job was cut short")


def recover(
    target: Target,
    daemon: Annotated[str, Argument(metavar="DAEMON", help="Its host or id, from `jobd status --all`.")],
    json: AsJson = False,
) -> None:
    """Return a silent daemon's jobs now. Be sure that it is dead, or they may run twice at once."""
    operator = Operator(target)
    result = operator.ask(Recover(printable(daemon)))
    if json:
        return output.as_json(result | {"store": operator.store_label})
    jobs = output.counted(result["recovered"], "job")
    output.say(f"Recovered {jobs} from daemon {result['id']} on {result['host']} in {operator.store_label}")
