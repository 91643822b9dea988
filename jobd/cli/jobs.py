"""Listing jobs, and removing those that have yet to end."""

from typing import Annotated, Literal

from msgspec import structs
from typer import Argument, BadParameter, Option

from jobd.cli import output
from jobd.cli.bulk import Yes, act, confirm_deleting
from jobd.cli.command import AsJson
from jobd.cli.filters import JobName, Lane, Queue, Search
from jobd.cli.listing import Limit, listed, print_listing
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.text import printable
from jobd.ops.completed import Completed
from jobd.ops.fleet import Now
from jobd.ops.jobs import Cancel, Phase
from jobd.ops.requests import PAGE
from jobd.store.contract import Selection

FAILED_COLUMNS = ("id", "failed_at", "queue", "lane", "job", "tags", "owner", "attempts", "reason", "error")
_LIVE_COLUMNS = ("id", "state", "due_at", "queue", "lane", "job", "tags", "owner", "attempts")
_COMPLETED_COLUMNS = ("id", "completed_at", "queue", "job", "tags", "attempts", "seconds")


def jobs(
    target: Target,
    queue: Queue = None,
    job: JobName = None,
    lane: Lane = None,
    state: Annotated[
        Literal[Phase, "completed"] | None, Option(help="Default: running, then waiting (ready or delayed).")
    ] = None,
    search: Search = None,
    limit: Limit = None,
    json: AsJson = False,
) -> None:
    """List running and waiting jobs, or those in another state."""
    operator = Operator(target)
    if state == "completed":
        if lane is not None:
            raise BadParameter("completed jobs don't keep their lane")
        latest = operator.ask(Completed(queue, job, search, limit=min(limit or PAGE, PAGE)))
        print_listing(operator, iter(latest), "completed job", _COMPLETED_COLUMNS, limit, json)
        if len(latest) == PAGE and queue is None and (limit > PAGE if limit else json):
            output.note(f"These are the newest {PAGE:,}. Use --queue to see all of one queue's.")
        return
    found = listed(
        operator, [state] if state else ["running", "waiting"], Selection(queue, job, lane=lane), search
    )
    columns = FAILED_COLUMNS if state == "failed" else _LIVE_COLUMNS
    print_listing(operator, found, f"{state} job" if state else "job", columns, limit, json)


def cancel(
    target: Target,
    ids: Annotated[list[str], Argument(metavar="ID", help="Ids, or unique prefixes of them.")],
    force: Annotated[bool, Option("--force", help="Stop running jobs too.")] = False,
    json: AsJson = False,
) -> None:
    """Delete waiting jobs."""
    act(Operator(target), Cancel(ids, force=force), "Cancelled", json)


def clear(
    target: Target,
    queue: Annotated[str, Argument(metavar="QUEUE", help="Its running and failed jobs stay.")],
    job: JobName = None,
    lane: Lane = None,
    yes: Yes = False,
    json: AsJson = False,
) -> None:
    """Delete all of a queue's waiting jobs."""
    operator, action = Operator(target), Cancel(selection=Selection(printable(queue), job, lane=lane))
    if not yes:
        confirm_deleting(operator, action)
    act(operator, structs.replace(action, began_at=operator.ask(Now())), "Cleared", json)
