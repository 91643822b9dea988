"""Binding a schedule's entries to the job code, which the daemon never imports."""

from typing import Any

from jobd.client.arguments import Arguments, Signature
from jobd.client.client import default_client
from jobd.client.jobs import registry
from jobd.core.errors import ConfigError, InvalidPayload
from jobd.core.records import NewJob
from jobd.core.settings import ScheduleEntry, Settings, Written
from jobd.core.text import one_line, suggest


class _EntryReader(Signature):
    def arguments(self, entry: ScheduleEntry) -> Arguments:
        try:
            annotations = self._shape(len(entry.args), *entry.kwargs).annotations
        except TypeError as error:
            raise self._refusal(error, len(entry.args)) from None
        names = self._names(len(entry.args))
        return (
            tuple(self._value(names[n], each, annotations[n]) for n, each in enumerate(entry.args)),
            {name: self._value(name, each, annotations[name]) for name, each in entry.kwargs.items()},
        )

    def _value(self, name: str, written: Written, annotation: Any) -> Any:
        if written.text is not None:
            return self._read(name, written.json if annotation is Any else written.text, annotation)
        if written.json == "null":
            return None
        if isinstance(value := self._read(name, written.json, annotation), str | bytes):
            raise InvalidPayload(f"{self._job}: argument {name}: expected text, found a list or mapping")
        return value


def bind_schedule(settings: Settings) -> dict[str, NewJob]:
    """For each entry, the job to copy at every tick. Raises ConfigError with each entry's fault."""
    jobs = {name: job for name, job in registry.items() if not job.is_hook}
    templates, faults = {}, []
    for name, entry in settings.schedule.items():
        if (job := jobs.get(entry.job)) is None:
            in_full = [known for known in jobs if known.endswith(f".{entry.job}")]
            hint = f" (did you mean {in_full[0]!r}?)" if in_full else suggest(entry.job, jobs)
            imports = ", ".join(settings.release.imports)
            faults.append(f"{entry.job_source}: expected a job in {imports}, found {entry.job!r}{hint}")
            continue
        try:
            args, kwargs = _EntryReader(job.name, job.function).arguments(entry)
            templates[name] = job.bind(*args, **kwargs).record(default_client())
        except Exception as error:  # a lane or a unique key may come from the application's own function
            faults.append(f"{entry.args_source}: {error}")
    if faults:
        raise ConfigError("\n".join(map(one_line, faults)))
    return templates
