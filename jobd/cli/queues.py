"""Pausing and resuming queues and lanes."""

from typing import Annotated

from typer import Argument

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.filters import Lane
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.text import printable
from jobd.ops.queues import Pause

Names = Annotated[list[str] | None, Argument(metavar="QUEUE", help="Default: every queue.")]


def pause(target: Target, queues: Names = None, lane: Lane = None, json: AsJson = False) -> None:
    """Start no more jobs from these queues, until they are resumed. Running jobs finish."""
    _set_paused(target, queues, lane, True, json)


def resume(target: Target, queues: Names = None, lane: Lane = None, json: AsJson = False) -> None:
    """Let paused queues or lanes go on."""
    _set_paused(target, queues, lane, False, json)


def _set_paused(target: Target, queues: list[str] | None, lane: str | None, paused: bool, json: bool) -> None:
    operator = Operator(target)
    result = operator.ask(Pause([printable(queue) for queue in queues or ()], paused, lane))
    if json:
        return output.as_json(result | {"store": operator.store_label})
    verb, already = ("Paused", "Already paused") if paused else ("Resumed", "Not paused")
    which = "" if lane is None else f"lane {lane} of "
    for heading, names in ((verb, result["changed"]), (already, result["unchanged"])):
        if names:
            output.say(f"{heading} in {operator.store_label}: {which}{', '.join(names)}")
