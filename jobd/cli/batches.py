"""Showing how far batches have come, and cancelling one."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.listing import PageLimit, print_footer
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.text import printable
from jobd.ops.batches import Batches, CancelBatch
from jobd.ops.requests import PAGE

_COLUMNS = ("id", "name", "state", "total", "pending", "succeeded", "failed", "cancelled", "created_at")


def batches(
    target: Target,
    id: Annotated[str, Argument(metavar="[ID]", help="A batch's id, or its start.", show_default=False)] = "",
    limit: PageLimit = 20,
    cancel: Annotated[bool, Option("--cancel", help="Delete the batch's waiting members.")] = False,
    json: AsJson = False,
) -> None:
    """Show the progress of batches, the newest first, or cancel one."""
    if cancel and not id:
        raise BadParameter("--cancel needs the id of a batch")
    operator, id = Operator(target), printable(id)
    if cancel:
        found = list(operator.pages(CancelBatch(id)))[-1:]
        del found[0]["cursor"]
    else:
        found = operator.ask(Batches(id, limit))
    if json:
        return output.as_json_array(found)
    if found:
        headings = [column.removesuffix("_at").upper() for column in _COLUMNS]
        output.table(headings, ([batch[column] for column in _COLUMNS] for batch in found))
    if cancel:
        return output.say(f"Cancelled in {operator.store_label}. Members that are running will finish.")
    print_footer(operator, len(found), "batch", may_have_more=len(found) == limit < PAGE)
