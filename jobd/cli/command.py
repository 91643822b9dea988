"""What all commands share: the target's options, common flags, and how errors end the process."""

import functools
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from jobd.cli import output
from jobd.cli.target import Target
from jobd.config.paths import resolve_folder
from jobd.core.errors import JobdError, exit_code
from jobd.core.units import to_seconds

Command = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

_TARGET_OPTIONS = inspect.signature(Target).parameters


def as_root(callback: Command) -> Command:
    """Keeps the target's options that come before the subcommand."""

    def invoke(context: typer.Context, **options: Any) -> None:
        context.obj = _take_target_options(options)
        callback(**options)

    return _disguise(invoke, callback, inspect.signature(callback).parameters.values())


def as_command(command: Command) -> Command:
    """`command` takes a `Target`, then its own typer parameters."""

    def invoke(context: typer.Context, **options: Any) -> None:
        target = Target(**context.obj | _take_target_options(options))
        try:
            command(target, **options)
        except JobdError as error:
            output.note(str(error))
            raise typer.Exit(exit_code(error)) from None
        except output.ReaderGone:
            os._exit(128 + signal.SIGPIPE)  # a plain exit would try to flush again

    return _disguise(invoke, command, list(inspect.signature(command).parameters.values())[1:])


def duration_option(description: str) -> Any:
    return typer.Option(parser=_duration, metavar="TIME", help=description)


def own_interpreter() -> str:
    """With its folder resolved, so that it stays the same when a deploy moves a symlink."""
    return resolve_folder(sys.executable)


def _duration(text: str) -> float:
    try:
        return to_seconds(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _take_target_options(options: dict[str, Any]) -> dict[str, str]:
    return {name: value for name in _TARGET_OPTIONS if (value := options.pop(name)) is not None}


def _disguise(invoke: Command, original: Command, own: Iterable[inspect.Parameter]) -> Command:
    """Typer reads a command's name, help and parameters from the function."""
    context = inspect.signature(invoke).parameters["context"]
    parameters = [context, *own, *_TARGET_OPTIONS.values()]
    functools.update_wrapper(invoke, original)
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke
