"""Looking into failed jobs, and retrying or forgetting them."""

import textwrap
from json import dumps
from typing import Annotated

from typer import Argument, BadParameter, Option

from jobd.cli import output
from jobd.cli.bulk import Yes, act, confirm_deleting
from jobd.cli.command import AsJson
from jobd.cli.filters import Error, JobName, Lane, Queue, Since, on_store_clock
from jobd.cli.jobs import FAILED_COLUMNS
from jobd.cli.listing import Limit, field, listed, print_listing
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.text import one_line, printable
from jobd.ops.jobs import Forget, Groups, Retry, Show
from jobd.ops.requests import PAGE
from jobd.store.contract import Selection

_GROUP_COLUMNS = ("count", "last_failed_at", "queue", "job", "error")

Ids = Annotated[list[str], Argument(metavar="ID", help="Ids, unique prefixes of them, or the word all.")]


def failed(
    target: Target,
    queue: Queue = None,
    job: JobName = None,
    lane: Lane = None,
    since: Since = None,
    error: Error = None,
    limit: Limit = None,
    group: Annotated[
        bool, Option("--group", help="Count by job and error, the largest group first.")
    ] = False,
    json: AsJson = False,
) -> None:
    """List failed jobs, newest first."""
    operator = Operator(target)
    selection = Selection(queue, job, on_store_clock(operator, since), error, lane)
    if not group:
        found = listed(operator, ["failed"], selection)
        return print_listing(operator, found, "failed job", FAILED_COLUMNS, limit, json)
    groups = operator.ask(Groups(selection, PAGE))
    print_listing(operator, iter(groups), "group", _GROUP_COLUMNS, limit, json)
    if len(groups) == PAGE and (limit > PAGE if limit else json):
        output.note(f"These are the largest {PAGE:,} groups. Use a filter to see others.")


def show(
    target: Target,
    job_id: Annotated[str, Argument(metavar="ID", help="An id, or a unique prefix of one.")],
    json: AsJson = False,
) -> None:
    """Show one job in any state, with its last attempts."""
    operator = Operator(target)
    job = operator.ask(Show(printable(job_id)))
    if json:
        return output.as_json(job)
    history = job.pop("history")
    job["store"] = operator.store_label
    width = max(map(len, job)) + 2
    for key in job:
        value = field(job, key)
        text = dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
        output.say(f"{key + ':':<{width}}{one_line(text)}")
    for attempt in history:
        output.say(
            f"\nAttempt {attempt['attempt']}, ended {attempt['ended_at']}: {attempt['reason']}", "bold"
        )
        output.say(textwrap.indent(printable(attempt["traceback"] or attempt["error"]).rstrip(), "  "))


def retry(
    target: Target,
    ids: Ids,
    queue: Queue = None,
    job: JobName = None,
    lane: Lane = None,
    since: Since = None,
    error: Error = None,
    json: AsJson = False,
) -> None:
    """Run failed jobs again, with the same ids and fresh tries."""
    operator = Operator(target)
    selection = Selection(queue, job, on_store_clock(operator, since), error, lane)
    act(operator, Retry(*_chosen(ids, selection)), "Retried", json)


def forget(
    target: Target,
    ids: Ids,
    queue: Queue = None,
    job: JobName = None,
    lane: Lane = None,
    since: Since = None,
    error: Error = None,
    yes: Yes = False,
    json: AsJson = False,
) -> None:
    """Delete failed jobs."""
    operator = Operator(target)
    action = Forget(*_chosen(ids, Selection(queue, job, on_store_clock(operator, since), error, lane)))
    if not yes:
        confirm_deleting(operator, action)
    act(operator, action, "Forgot", json)


def _chosen(ids: list[str], selection: Selection) -> tuple[list[str] | None, Selection]:
    if ids == ["all"]:
        return None, selection
    if "all" in ids or selection != Selection():
        raise BadParameter(
            "give either ids, or `all` with any of --queue, --job, --lane, --since and --error"
        )
    return ids, selection
