"""What a release's code says about its jobs, and whether that fits the configuration."""

from msgspec import Struct

from jobd.core.lanes import Rules
from jobd.core.settings import Settings, SupervisorSettings
from jobd.core.text import suggest
from jobd.core.units import show_seconds

HOOK_SUFFIX = ":failed"
GLOBAL_HOOK = "jobd" + HOOK_SUFFIX


class JobSpec(Struct, frozen=True, omit_defaults=True):
    """A job's options. None means the supervisor's value; times are seconds."""

    name: str
    queue: str | None = "default"
    """None for a hook, which runs on the failed job's queue."""
    tries: int | None = None
    timeout: float | None = None
    backoff: tuple[float, ...] | None = None
    jitter: float = 0
    fail_on_timeout: bool = False
    retry_for: float | None = None
    keep_result: float | None = None
    silenced: bool = False
    owner: str | None = None
    secrets: tuple[int, ...] = ()
    """The positions of parameters that are secret, for jobs that a `ref` has sent."""
    lane_family: str | None = None
    rules: Rules | None = None
    source: str = ""
    """`file:line` of the definition."""


Catalog = dict[str, JobSpec]
"""By name and by alias."""


def spec_of(name: str, catalog: Catalog) -> JobSpec:
    return catalog.get(name) or JobSpec(name)


def catalog_faults(catalog: Catalog, settings: Settings) -> list[str]:
    faults = []
    families: dict[tuple[str | None, str | None], JobSpec] = {}
    for spec in {spec.name: spec for spec in catalog.values()}.values():
        if (first := families.setdefault((spec.queue, spec.lane_family), spec)).rules != spec.rules:
            faults.append(
                f"{spec.source}: job {spec.name}: it shares the lanes {spec.lane_family!r} "
                f"with {first.name} ({first.source}), so both need the same max_running, rate and ordered. "
                "Make them equal, or give one another template"
            )
        if spec.queue is not None and spec.queue not in settings.queues:
            faults.append(
                f"{spec.source}: job {spec.name}: expected a queue that {settings.release.config_path} "
                f"names, found {spec.queue!r}{suggest(spec.queue, settings.queues)}"
            )
        for supervisor in settings.supervisors.values():
            if spec.queue in supervisor.queues and (fault := timeout_fault(spec, supervisor)):
                faults.append(f"{spec.source}: {fault}")
    return faults


def timeout_fault(spec: JobSpec, supervisor: SupervisorSettings) -> str | None:
    if spec.timeout is None or spec.timeout < supervisor.timeout:
        return None
    return (
        f"job {spec.name}: its timeout ({show_seconds(spec.timeout)}) must be less than that of supervisor "
        f"{supervisor.name} ({show_seconds(supervisor.timeout)}), or the worker is killed before the job can "
        f"clean up. Give the job {show_seconds(supervisor.default_job_timeout)}, or the supervisor "
        f"{show_seconds(spec.timeout + 10)} with a retry_after of {show_seconds(spec.timeout + 30)}"
    )
