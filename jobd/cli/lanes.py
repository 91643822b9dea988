"""Showing a queue's lanes, and what holds each back."""

from typing import Annotated, Any

from typer import Argument

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.filters import Lane
from jobd.cli.listing import PageLimit, print_footer
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.text import printable
from jobd.ops.lanes import Lanes
from jobd.ops.requests import PAGE


def lanes(
    target: Target,
    queue: Annotated[str, Argument(metavar="QUEUE", help="The queue whose lanes to show.")],
    lane: Lane = None,
    limit: PageLimit = 20,
    json: AsJson = False,
) -> None:
    """Show a queue's busiest lanes, and what holds each back."""
    operator = Operator(target)
    found = operator.ask(Lanes(printable(queue), lane, limit))
    if json:
        return output.as_json_array(found)
    if found:
        output.table(["LANE", "TEMPLATE", "BACKLOG", "RUNNING", "LIMITS", "HELD BY"], map(_row, found))
    print_footer(operator, len(found), "lane", may_have_more=len(found) == limit < PAGE)


def _row(lane: dict[str, Any]) -> list[object]:
    limits = [f"{key} {lane[key]}" for key in ("max_running", "rate") if lane[key]]
    if lane["ordered"]:
        limits[0] = "ordered"  # which implies its max_running
    return [
        lane["lane"] or None,
        lane["template"] or None,
        lane["backlog"],
        lane["running"],
        ", ".join(limits) or None,
        f"{lane['held_by']} until {lane['held_until']}" if lane["held_until"] else lane["held_by"],
    ]
