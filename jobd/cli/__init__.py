"""The `jobd` command. Each module of commands imports what is slow only when one of them runs."""

from typing import Annotated

import typer

from jobd.cli import (
    batches,
    code,
    daemon,
    dashboard,
    failures,
    jobs,
    lanes,
    metrics,
    prune,
    queues,
    schedule,
    setup,
    status,
)
from jobd.cli.command import Command, as_command, as_root
from jobd.core.version import __version__

_SECTIONS: dict[str, tuple[Command, ...]] = {
    "Setting up": (setup.init, setup.migrate, code.check),
    "The daemon": (daemon.run, status.status, status.health, daemon.reload, daemon.terminate, daemon.recover),
    "Monitoring": (metrics.metrics, dashboard.dashboard, prune.prune),
    "Queues": (lanes.lanes, queues.pause, queues.resume, jobs.clear),
    "Jobs": (code.dispatch, jobs.jobs, failures.show, jobs.cancel, batches.batches, schedule.schedule),
    "Failed jobs": (failures.failed, failures.retry, failures.forget),
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"jobd {__version__}")
        raise typer.Exit


@app.callback()
@as_root
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run Python jobs in the background, and look after them."""


for _section, _commands in _SECTIONS.items():
    for _command in _commands:
        # To the parser, a job's argument such as -5 is an unknown option.
        _settings = {"ignore_unknown_options": _command is code.dispatch}
        app.command(rich_help_panel=_section, context_settings=_settings)(as_command(_command))
