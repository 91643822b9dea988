"""Which release gets new work, and how another takes over from it."""

import os
from collections.abc import Callable

from msgspec import structs

from jobd import config
from jobd.core.errors import ConfigError, JobdError
from jobd.core.settings import ReleaseSettings, Settings
from jobd.core.text import suggest
from jobd.daemon.options import RunOptions
from jobd.daemon.pool import Pool
from jobd.daemon.release import Release
from jobd.daemon.services import Services

_IN_PLACE = "\nThe old workers go on, but share these files: until this is mended, none can be replaced."
Verdict = Callable[[JobdError | None], object]


def read_release(options: RunOptions) -> Settings:
    settings = config.load_settings(options.config_path, options.environment, options.directory)
    for name in options.only:
        if name not in settings.supervisors:
            raise ConfigError(
                f"--only: no supervisor {name!r} runs in environment {settings.environment!r}"
                f"{suggest(name, settings.supervisors)}"
            )
    chosen = {name: settings.supervisors[name] for name in options.only or settings.supervisors}
    return structs.replace(settings, supervisors=chosen)


class Releases:
    def __init__(self, services: Services, options: RunOptions, settings: Settings) -> None:
        self._services = services
        self._options = options
        self._first = settings
        self.current = Release(services, settings)
        self._candidate: Release | None = None
        self._verdicts: list[Verdict] = []
        self._old: list[Release] = []

    def pools(self) -> list[Pool]:
        return [pool for release in self._all() for pool in release.every_pool]

    def running_count(self) -> int:
        return sum(len(pool.ledger.jobs) for pool in self.pools())

    def reload(self, then: Verdict) -> None:
        """A reload that is under way gives way to this one, and shares its verdict."""
        self._verdicts.append(then)
        self._drop_candidate()
        try:
            settings = read_release(self._options)
            _refuse_what_needs_a_restart(self._first, settings)
            settings = self._follow_environment(settings)
            self._candidate = Release(self._services, settings, self.current)
        except JobdError as error:
            return self._conclude(error)
        except OSError as error:
            return self._conclude(JobdError(f"could not set up the new release: {error}"))

    def close(self) -> None:
        self.current.close()
        self._conclude(JobdError("the daemon is stopping"))

    def is_gone(self) -> bool:
        return all(release.is_gone() for release in self._all())

    def tick(self, now: float) -> float:
        if candidate := self._candidate:
            if failure := candidate.boot_failure():
                in_place = candidate.settings.release.path == self.current.settings.release.path
                error = failure.error.rstrip() + (_IN_PLACE if in_place else "")
                self._conclude((ConfigError if failure.misconfigured else JobdError)(error))
            elif candidate.is_up():
                self._candidate, self.current = self.current, candidate
                self._conclude(None)
        for release in [release for release in self._old if release.is_gone()]:
            self._old.remove(release)
            for pool in release.every_pool:
                pool.ledger.close()
        return min(release.tick(now) for release in self._all())

    def _all(self) -> list[Release]:
        return [self.current, *self._old, *([self._candidate] if self._candidate else [])]

    def _conclude(self, error: JobdError | None) -> None:
        self._drop_candidate()
        verdicts, self._verdicts = self._verdicts, []
        for then in verdicts:
            then(error)

    def _drop_candidate(self) -> None:
        if self._candidate:
            self._candidate.close()
            self._old.append(self._candidate)
        self._candidate = None

    def _follow_environment(self, settings: Settings) -> Settings:
        """With no `python` key: if our virtual environment is inside the release, use the new one's."""
        old, new = self._first.release, settings.release
        for folder_of in (_config_folder, _working_folder) if new.python == old.python else ():
            inside = os.path.relpath(old.python, folder_of(old))
            if folder_of(new) != folder_of(old) and not inside.startswith("../"):
                python = os.path.join(folder_of(new), inside)
                if not os.path.exists(python):
                    raise ConfigError(
                        f"the new release has no {python}. Create its virtual environment, or set `python`"
                    )
                return structs.replace(settings, release=structs.replace(new, python=python))
        return settings


def _config_folder(release: ReleaseSettings) -> str:
    return os.path.dirname(release.config_path)


def _working_folder(release: ReleaseSettings) -> str:
    return release.directory


def _refuse_what_needs_a_restart(old: Settings, new: Settings) -> None:
    def fixed(settings: Settings) -> dict[str, str]:
        address = settings.client.store
        return {"state_dir": settings.state_dir, "store": address.url, "name": address.name}

    if changed := [key for key, value in fixed(new).items() if value != fixed(old)[key]]:
        raise ConfigError(
            f"{new.release.config_path}: a reload can't change {' or '.join(changed)}. "
            "Restart the daemon, with `jobd terminate --wait`"
        )
