"""Listing any number of jobs, a page at a time."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

from typer import Option

from jobd.cli import output
from jobd.cli.operator import Operator
from jobd.ops.jobs import List, Phase
from jobd.store.contract import Selection

SCREENFUL = 50
_PAGE = 200

Limit = Annotated[int | None, Option(min=1, metavar="N", help=f"Default: {SCREENFUL}, or all with --json.")]


def listed(
    operator: Operator, states: Sequence[Phase], selection: Selection, search: str | None = None
) -> Iterator[dict[str, Any]]:
    for state in states:
        for page in operator.pages(List(state, selection, limit=_PAGE, search=search)):
            yield from page["jobs"]


def field(item: dict[str, Any], key: str) -> Any:
    if key == "tags" and key in item:
        return ", ".join(item[key])
    return "waiting for its twin" if key == "due_at" and item[key] is None else item.get(key)


def print_listing(
    operator: Operator,
    items: Iterator[dict[str, Any]],
    noun: str,
    columns: Sequence[str],
    limit: int | None,
    json: bool,
) -> None:
    if json:
        return output.as_json_array(islice(items, limit))
    limit, shown = limit or SCREENFUL, 0
    items = islice(items, limit)
    while batch := list(islice(items, _PAGE)):
        keys = [key for key in columns if any(key in item for item in batch)]
        output.table([key.upper() for key in keys], ([field(item, key) for key in keys] for item in batch))
        shown += len(batch)
    more = " A higher --limit may show more." if shown == limit else ""
    output.say(f"{output.counted(shown, noun)} listed from {operator.store_label}.{more}", "dim")
