"""Looking into failed jobs, and retrying or forgetting them."""

import textwrap
import time
from collections.abc import Iterator
from datetime import datetime
from json import dumps
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.errors import EXIT_FAILED, UnknownQueue
from jobd.core.text import one_line, printable, suggest
from jobd.core.units import to_ms, to_seconds
from jobd.ops.jobs import Forget, List, Retry, Show
from jobd.ops.queues import Queues
from jobd.ops.requests import PAGE
from jobd.store.contract import Selection

_SCREENFUL = 50
_LISTING_PAGE = 200


def _moment(text: str) -> int:
    try:
        return to_ms(time.time() - to_seconds(text))
    except ValueError:
        try:
            return to_ms(datetime.fromisoformat(text).timestamp())
        except ValueError:
            raise typer.BadParameter(
                f"expected a time ago such as 15m or 2d, or an ISO time, found {text!r}"
            ) from None


Queue = Annotated[str | None, Option(parser=printable, metavar="NAME", help="Only jobs on this queue.")]
JobName = Annotated[str | None, Option(parser=printable, metavar="NAME", help="Only jobs with this name.")]
Ids = Annotated[list[str], Argument(metavar="ID", help="Ids, unique prefixes of them, or the word all.")]


def failed(
    target: Target,
    queue: Queue = None,
    job: JobName = None,
    since: Annotated[
        int | None, Option(parser=_moment, metavar="TIME", help="A time ago, such as 2h, or an ISO time.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help=f"Default: {_SCREENFUL}, or all with --json.")
    ] = None,
    json: AsJson = False,
) -> None:
    """List failed jobs, newest first."""
    operator, selection = Operator(target), Selection(queue, job, since)
    if json:
        return output.as_json_array(_failed_pages(operator, selection, limit))
    shown = 0
    for jobs in filter(None, _failed_pages(operator, selection, limit or _SCREENFUL)):
        keys = ("id", "failed_at", "queue", "job", "attempts", "reason", "error")
        output.table([key.upper() for key in keys], ([each[key] for key in keys] for each in jobs))
        shown += len(jobs)
    more = " A higher --limit may show more." if shown == (limit or _SCREENFUL) else ""
    output.say(f"{output.counted(shown, 'failed job')} listed from {operator.store_label}.{more}", "dim")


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
    for key, value in (job | {"store": operator.store_label}).items():
        text = dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
        output.say(f"{key + ':':<11}{one_line(text)}")
    for attempt in history:
        output.say(
            f"\nAttempt {attempt['attempt']}, ended {attempt['ended_at']}: {attempt['reason']}", "bold"
        )
        output.say(textwrap.indent(printable(attempt["traceback"] or attempt["error"]).rstrip(), "  "))


def retry(target: Target, ids: Ids, queue: Queue = None, job: JobName = None, json: AsJson = False) -> None:
    """Run failed jobs again, with the same ids and fresh tries."""
    _act(Operator(target), Retry, "Retried", _chosen(ids, Selection(queue, job)), json)


def forget(
    target: Target,
    ids: Ids,
    queue: Queue = None,
    job: JobName = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Don't ask before forgetting all.")] = False,
    json: AsJson = False,
) -> None:
    """Delete failed jobs."""
    operator, chosen = Operator(target), _chosen(ids, Selection(queue, job))
    if isinstance(chosen, Selection) and not yes and any(_failed_pages(operator, chosen, 1)):
        which = (f" named {job}" if job is not None else "") + (f" on {queue}" if queue is not None else "")
        question = f"Delete every failed job{which} in {operator.store_label}? (--yes skips this question)"
        output.confirm(question)
    _act(operator, Forget, "Forgot", chosen, json)


def _failed_pages(operator: Operator, selection: Selection, limit: int | None) -> Iterator[list[Any]]:
    for page in operator.pages(List("failed", selection, limit=min(limit or PAGE, _LISTING_PAGE))):
        yield (jobs := page["jobs"][:limit])
        if limit is not None and (limit := limit - len(jobs)) == 0:
            return


def _chosen(ids: list[str], selection: Selection) -> list[str] | Selection:
    if ids == ["all"]:
        return selection
    if "all" in ids or selection != Selection():
        raise typer.BadParameter("give either ids, or `all` with an optional --queue and --job")
    return list(dict.fromkeys(map(printable, ids)))


def _act(
    operator: Operator, action: type[Retry | Forget], verb: str, chosen: list[str] | Selection, json: bool
) -> None:
    report: dict[str, Any] = {"count": 0, "errors": []}
    if isinstance(chosen, Selection):
        results = operator.pages(action(selection=chosen))
    else:
        report["ids"] = []
        results = (operator.ask(action(chosen[at : at + PAGE])) for at in range(0, len(chosen), PAGE))
    try:
        for result in results:
            report["count"] += len(result["ids"])
            report["errors"] += result["errors"]
            if "ids" in report:
                report["ids"] += result["ids"]
    except BaseException:
        if report["count"]:
            output.note(f"{verb} at least {output.counted(report['count'], 'job')} before stopping.")
        raise
    if isinstance(chosen, Selection) and chosen.queue is not None and not report["count"]:
        _check_queue(operator, chosen.queue)
    for error in report["errors"]:
        output.note(error)
    if json:
        output.as_json(report | {"store": operator.store_label})
    else:
        summary = f"{verb} {output.counted(report['count'], 'job')} in {operator.store_label}"
        output.say("\n  ".join([summary, *report.get("ids", ())]))
    if report["errors"]:
        raise typer.Exit(EXIT_FAILED)


def _check_queue(operator: Operator, queue: str) -> None:
    if queue not in (queues := operator.ask(Queues())):
        raise UnknownQueue(f"there is no queue {queue!r} in {operator.store_label}{suggest(queue, queues)}")
