"""Pausing and resuming queues."""

from typing import Annotated

from typer import Argument

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.text import printable
from jobd.ops.queues import Pause

Names = Annotated[list[str] | None, Argument(metavar="QUEUE", help="Default: every queue.")]


def pause(target: Target, queues: Names = None, json: AsJson = False) -> None:
    """Start no more jobs from these queues, until they are resumed. Running jobs finish."""
    _set_paused(target, queues, True, json)


def resume(target: Target, queues: Names = None, json: AsJson = False) -> None:
    """Let paused queues go on."""
    _set_paused(target, queues, False, json)


def _set_paused(target: Target, queues: list[str] | None, paused: bool, json: bool) -> None:
    operator = Operator(target)
    result = operator.ask(Pause([printable(queue) for queue in queues or ()], paused))
    if json:
        return output.as_json(result | {"store": operator.store_label})
    verb, already = ("Paused", "Already paused") if paused else ("Resumed", "Not paused")
    for heading, names in ((verb, result["changed"]), (already, result["unchanged"])):
        if names:
            output.say(f"{heading} in {operator.store_label}: {', '.join(names)}")
