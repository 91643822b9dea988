"""Acting on any number of jobs, a page at a time."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer
from msgspec import structs

from jobd.cli import output
from jobd.cli.filters import in_words
from jobd.cli.listing import listed
from jobd.cli.operator import Operator
from jobd.core.errors import EXIT_FAILED
from jobd.core.text import printable
from jobd.ops.jobs import Action, Retry
from jobd.ops.queues import Queues
from jobd.ops.requests import PAGE
from jobd.store.contract import Selection

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]


def confirm_deleting(operator: Operator, action: Action) -> None:
    if action.ids is None and any(listed(operator, [action.STATE], action.selection)):
        which = f"{action.STATE} job{in_words(action.selection)}"
        output.confirm(f"Delete every {which} in {operator.store_label}? (--yes skips this question)")


def act(operator: Operator, action: Action, verb: str, json: bool) -> None:
    """`action` may name more ids than fit in one request."""
    report: dict[str, Any] = {"count": 0, "errors": []} | ({} if action.ids is None else {"ids": []})
    results = _on_selection(operator, action, verb) if action.ids is None else _on_ids(operator, action)
    skipped = 0
    try:
        for result in results:
            report["count"] += len(result["ids"])
            report["errors"] += result["errors"]
            skipped += result.get("skipped", 0)
            if "ids" in report:
                report["ids"] += result["ids"]
    except BaseException:
        if report["count"]:
            output.note(f"{verb} at least {output.counted(report['count'], 'job')} before stopping.")
        raise
    for error in report["errors"]:
        output.note(error)
    if skipped and isinstance(action, Retry):
        report["skipped"] = skipped
        why = "unique with a twin that is waiting or running, or in a cancelled batch"
        output.note(f"{output.counted(skipped, 'job')} stayed failed: {why}.")
    if json:
        output.as_json(report | {"store": operator.store_label})
    else:
        summary = f"{verb} {output.counted(report['count'], 'job')} in {operator.store_label}"
        output.say("\n  ".join([summary, *report.get("ids", ())]))
    if report["errors"]:
        raise typer.Exit(EXIT_FAILED)


def _on_ids(operator: Operator, action: Action) -> Iterator[dict[str, Any]]:
    ids = list(dict.fromkeys(map(printable, action.ids or ())))
    for at in range(0, len(ids), PAGE):
        yield operator.ask(structs.replace(action, ids=ids[at : at + PAGE]))


def _on_selection(operator: Operator, action: Action, verb: str) -> Iterator[dict[str, Any]]:
    with output.progress(verb, lambda: _total(operator, action)) as advance:
        for result in operator.pages(action):
            advance(len(result["ids"]))
            yield result


def _total(operator: Operator, action: Action) -> int | None:
    """None where only a walk through the jobs would tell."""
    queue = action.selection.queue
    if action.selection != Selection(queue):
        return None
    keys = ("ready", "delayed") if action.STATE == "waiting" else (action.STATE,)
    queues = operator.ask(Queues())
    return sum(queues[name][key] for name in queues if queue in (None, name) for key in keys)
