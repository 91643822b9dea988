"""Listing any number of jobs, a page at a time."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated, Any

from typer import Option

from jobd.cli import output
from jobd.cli.operator import Operator
from jobd.ops.jobs import List, Phase
from jobd.ops.requests import PAGE
from jobd.store.contract import Selection

SCREENFUL = 50
_AT_A_TIME = 200

Limit = Annotated[
    int | None, Option(min=1, max=10**9, metavar="N", help=f"Default: {SCREENFUL}, or all with --json.")
]
PageLimit = Annotated[int, Option(min=1, max=PAGE, metavar="N", help="How many to show.")]


def listed(
    operator: Operator, states: Sequence[Phase], selection: Selection, search: str | None = None
) -> Iterator[dict[str, Any]]:
    for state in states:
        for page in operator.pages(List(state, selection, limit=_AT_A_TIME, search=search)):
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
    while part := list(islice(items, _AT_A_TIME)):
        keys = [key for key in columns if any(key in item for item in part)]
        output.table([key.upper() for key in keys], ([field(item, key) for key in keys] for item in part))
        shown += len(part)
    print_footer(operator, shown, noun, may_have_more=shown == limit)


def print_footer(operator: Operator, shown: int, noun: str, may_have_more: bool = False) -> None:
    more = " A higher --limit may show more." if may_have_more else ""
    output.say(f"{output.counted(shown, noun)} listed from {operator.store_label}.{more}", "dim")
