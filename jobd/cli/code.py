"""The commands that import job code."""

import os
import re
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jobd import config
from jobd.cli import output
from jobd.cli.command import AsJson, duration_option, own_interpreter
from jobd.cli.target import Target
from jobd.client.client import Client
from jobd.client.jobs import find_job
from jobd.core.catalog import Catalog
from jobd.core.errors import ConfigError, JobdError, StoreUnavailable
from jobd.core.settings import Settings
from jobd.core.units import show_seconds
from jobd.store import open_store

_SWITCHED = "_JOBD_SWITCHED_INTERPRETER"
_TIMEOUTS = ("job_timeout", "supervisor_timeout", "retry_after")


def check(
    target: Target,
    queued: Annotated[
        bool, Option("--queued", help="Also list stored jobs that this code could not run.")
    ] = False,
    json: AsJson = False,
) -> None:
    """Check the configuration, the jobs and the store's settings, and show each queue's timeouts."""
    from jobd.cli.checklist import unmet_items
    from jobd.worker.schedule import bind_schedule

    settings, catalog = _load(target)
    bind_schedule(settings)
    jobs = sorted({spec.name for spec in catalog.values() if spec.queue is not None})
    timeouts = [row for queue in settings.queues for row in _timeouts(queue, settings, catalog)]
    warnings = [*settings.warnings, *unmet_items(settings)] + [
        f"no supervisor serves queue {row['queue']!r} in environment {settings.environment!r}"
        for row in timeouts
        if row["supervisor"] is None
    ]
    store = open_store(settings.client.store)
    try:
        risks = store.vitals().risks
    except StoreUnavailable as error:  # a build machine often can't reach it
        risks = None
        warnings.append(f"the store's settings were not checked: {error}")
    report: dict[str, Any] = {
        "config": target.config_path,
        "environment": settings.environment,
        "store": store.label,
        "store_risks": risks,
        "jobs": jobs,
        "timeouts": timeouts,
        "warnings": warnings,
    }
    if queued:
        from jobd.cli.queued import unrunnable

        report["queued"] = unrunnable(store, settings)
    groups = report.get("queued", ())
    if failed := sum(group["failed"] for group in groups):
        warnings.append(f"{output.counted(failed, 'failed job')} could not run on this code if retried")
    if json:
        output.as_json(report)
    else:
        _print_check(report)
    if live := sum(group["waiting"] + group["running"] for group in groups):
        raise JobdError(f"this code could not run {output.counted(live, 'waiting or running job')}")


def _print_check(report: dict[str, Any]) -> None:
    for warning in [*report["warnings"], *(report["store_risks"] or ())]:
        output.note(f"warning: {warning}")
    found = output.counted(len(report["jobs"]), "job")
    output.say(f"{report['config']} is sound in environment {report['environment']}, with {found}.", "green")
    output.say(f"Store: {report['store']}\n")
    output.table(
        ["QUEUE", "SUPERVISOR", "LONGEST JOB TIMEOUT", "SUPERVISOR TIMEOUT", "RETRY_AFTER"],
        [
            [row["queue"], row["supervisor"], *(row[key] and show_seconds(row[key]) for key in _TIMEOUTS)]
            for row in report["timeouts"]
        ],
    )
    if groups := report.get("queued"):
        output.say("\nStored jobs that this code could not run:", "red")
        keys = ("job", "waiting", "running", "failed", "example", "cause")
        output.table([key.upper() for key in keys], ([group[key] for key in keys] for group in groups))
    elif groups is not None:
        output.say("\nThis code can run every stored job.", "green")


def dispatch(
    target: Target,
    name: Annotated[str, Argument(metavar="JOB", help="The job's name, such as shop.jobs.sync_invoice.")],
    words: Annotated[
        list[str] | None,
        Argument(metavar="ARG", help="Each is read as its annotation says; name=value for a keyword."),
    ] = None,
    queue: Annotated[str | None, Option(metavar="NAME", help="In place of the job's own queue.")] = None,
    lane: Annotated[str | None, Option(metavar="NAME", help="In place of the job's own lane.")] = None,
    delay: Annotated[float | None, duration_option("Start no sooner than this from now.")] = None,
    json: AsJson = False,
) -> None:
    """Store one job, and print its id."""
    _refuse_unknown_options([name, *(words or ())])
    settings, _ = _load(target)
    job = find_job(name, settings.release.imports)
    args, kwargs = job.signature.parse(words or ())
    options: dict[str, Any] = {"queue": queue, "delay": delay}
    if lane is not None:
        options["lane"] = lane.replace("{", "{{").replace("}", "}}")  # a name, never a template
    call = job.options(**options).bind(*args, **kwargs)
    client = Client(settings.client)
    job_id = client.dispatch(call)
    route, store = call.route, client.store.label
    if json:
        return output.as_json({"id": job_id, "job": route.name, "queue": route.queue, "store": store})
    output.note(f"Stored {route.name} on queue {route.queue} in {store}")
    output.say(job_id)


def _refuse_unknown_options(words: list[str]) -> None:
    """The parser lets them through for the sake of negative numbers."""
    literal = sys.argv[sys.argv.index("--") :] if "--" in sys.argv else []
    for word in words:
        if re.match(r"--?[A-Za-z]", word) and word not in literal:
            raise typer.BadParameter(
                f"no such option {word!r}. If it is the job's argument, put -- before it"
            )


def _load(target: Target) -> tuple[Settings, Catalog]:
    from jobd.worker.explain import explain
    from jobd.worker.loading import load_jobs

    settings = config.load_settings(target.config_path, target.env)
    _switch_interpreter(settings.release.python)
    output.reserve_stdout()
    try:
        return settings, load_jobs(settings)
    except (ConfigError, KeyboardInterrupt):
        raise
    except BaseException as error:
        line, trace = explain(error)
        raise JobdError(f"the job code can't be imported:\n{trace.rstrip() or line}") from None


def _switch_interpreter(python: str) -> None:
    """Start over in the workers' interpreter. Only once: it may be a wrapper that goes by another name."""
    if os.environ.pop(_SWITCHED, None) or python == own_interpreter():
        return
    try:
        os.execve(python, [python, "-P", "-m", "jobd", *sys.argv[1:]], os.environ | {_SWITCHED: "1"})
    except OSError as error:
        raise ConfigError(f"python: can't run {python}: {error.strerror}") from None


def _timeouts(queue: str, settings: Settings, catalog: Catalog) -> list[dict[str, Any]]:
    """A row for each supervisor of the queue, or one without a supervisor."""
    row = {"queue": queue, "supervisor": None, **dict.fromkeys(_TIMEOUTS)}
    row |= {"retry_after": settings.queues[queue].retry_after}
    own = [spec.timeout for spec in catalog.values() if spec.queue == queue] or [None]
    return [
        row
        | {
            "supervisor": supervisor.name,
            "job_timeout": max(timeout or supervisor.default_job_timeout for timeout in own),
            "supervisor_timeout": supervisor.timeout,
        }
        for supervisor in settings.supervisors.values()
        if queue in supervisor.queues
    ] or [row]
