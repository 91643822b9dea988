"""Showing the schedule."""

from typing import Any

from jobd.cli import output
from jobd.cli.command import AsJson
from jobd.cli.listing import print_footer
from jobd.cli.operator import Operator
from jobd.cli.target import Target
from jobd.core.units import show_seconds


def schedule(target: Target, json: AsJson = False) -> None:
    """Show each scheduled job's last and next run."""
    from jobd.ops.schedule import Schedule

    operator = Operator(target)
    found = operator.ask(Schedule())
    if json:
        return output.as_json_array(found)
    if found:
        output.table(["NAME", "JOB", "WHEN", "LAST RUN", "NEXT RUN"], map(_row, found))
    print_footer(operator, len(found), "scheduled job")
    if not found:
        output.say("An entry shows once a daemon has started or reloaded with it.", "dim")


def _row(entry: dict[str, Any]) -> list[object]:
    when = (
        f"{entry['cron']} ({entry['timezone']})" if entry["cron"] else f"every {show_seconds(entry['every'])}"
    )
    return [entry["name"], entry["job"], when, entry["last_run"], entry["next_run"]]
