"""The options that narrow a command to some jobs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from typer import BadParameter, Option

from jobd.cli.operator import Operator
from jobd.core.grouping import error_pattern
from jobd.core.lanes import lane_parts, lane_prefix
from jobd.core.text import one_line, printable
from jobd.core.units import to_ms, to_seconds
from jobd.ops.fleet import Now
from jobd.ops.views import timestamp
from jobd.store.contract import Selection


@dataclass
class Moment:
    ms: int
    ago: bool


def on_store_clock(operator: Operator, moment: Moment | None) -> int | None:
    if moment is None:
        return None
    return max(0, operator.ask(Now()) - moment.ms if moment.ago else moment.ms)


def _moment(text: str) -> Moment:
    try:
        return Moment(to_ms(to_seconds(text)), ago=True)
    except ValueError:
        try:
            return Moment(to_ms(datetime.fromisoformat(text).timestamp()), ago=False)
        except ValueError:
            raise BadParameter(
                f"expected a time ago such as 15m or 2d, or an ISO time, found {text!r}"
            ) from None


def _pattern(text: str) -> str:
    if not text.strip():  # such as from an unset variable; it would match every job
        raise BadParameter("expected an error, or how one starts")
    return error_pattern(one_line(text.strip()))


def _lane(text: str) -> str:
    """A long or unprintable name becomes the short one that listings show, so either can be given."""
    return lane_parts(lane_prefix(text))[0]


Queue = Annotated[str | None, Option(parser=printable, metavar="NAME", help="Only jobs on this queue.")]
JobName = Annotated[str | None, Option(parser=printable, metavar="NAME", help="Only jobs with this name.")]
Lane = Annotated[str | None, Option(parser=_lane, metavar="NAME", help="Only the lanes with this name.")]
Search = Annotated[
    str | None,
    Option(
        parser=printable, metavar="TEXT", help="Only jobs with this in an id, name, tag, argument or error."
    ),
]
Since = Annotated[
    Moment | None,
    Option(
        parser=_moment, metavar="TIME", help="Only failures since a time ago, such as 2h, or an ISO time."
    ),
]
Error = Annotated[
    str | None,
    Option(
        parser=_pattern,
        metavar="TEXT",
        help="Only failures like this: an error, a group's pattern, or an exception's name.",
    ),
]


def in_words(selection: Selection) -> str:
    """To follow the word "job"."""
    parts = {
        "named": selection.job,
        "in lane": selection.lane,
        "on": selection.queue,
        "since": None if selection.since is None else timestamp(selection.since),
        "whose error starts like": selection.error,
    }
    return "".join(f" {words} {value}" for words, value in parts.items() if value is not None)
