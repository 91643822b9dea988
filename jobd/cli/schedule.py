"""Showing the schedule."""

from typing import Any

from jobd.cli import output
from jobd.cli.command import AsJson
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
    hint = "" if found else " An entry shows once a daemon has started or reloaded with it."
    output.say(
        f"{output.counted(len(found), 'scheduled job')} listed from {operator.store_label}.{hint}", "dim"
    )


def _row(entry: dict[str, Any]) -> list[object]:
    when = (
        f"{entry['cron']} ({entry['timezone']})" if entry["cron"] else f"every {show_seconds(entry['every'])}"
    )
    return [entry["name"], entry["job"], when, entry["last_run"], entry["next_run"]]
