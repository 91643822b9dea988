"""Binding a schedule's entries to the job code, which the daemon never imports."""

from typing import Any

from jobd.client.arguments import from_text
from jobd.client.client import default_client
from jobd.client.jobs import find_job
from jobd.core.errors import ConfigError, JobdError
from jobd.core.records import NewJob
from jobd.core.settings import Settings, Written
from jobd.core.text import one_line


def bind_schedule(settings: Settings) -> dict[str, NewJob]:
    """For each entry, the job to copy at every tick. Raises ConfigError with each entry's fault."""
    templates, faults = {}, []
    for name, entry in settings.schedule.items():
        try:
            job = find_job(entry.job, settings.release.imports)
        except JobdError as error:
            faults.append(f"{entry.job_source}: {error}")
            continue
        try:
            args, kwargs = job.signature.read(entry.args, entry.kwargs, _from_yaml)
            templates[name] = job.bind(*args, **kwargs).record(default_client())
        except Exception as error:  # a lane or a unique key may come from the application's own function
            faults.append(f"{entry.args_source}: {error}")
    if faults:
        raise ConfigError("\n".join(map(one_line, faults)))
    return templates


def _from_yaml(written: Written, annotation: Any) -> Any:
    if written.text is not None:
        return from_text(written.json if annotation is Any else written.text, annotation)
    if written.json == "null":
        return None
    if isinstance(value := from_text(written.json, annotation), str | bytes):
        raise ValueError("expected text, found a list or mapping")
    return value
