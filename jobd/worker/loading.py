"""Importing a release's job code."""

import importlib
import importlib.util
import os
import pkgutil
import sys
from pathlib import Path

from jobd.client.client import configure
from jobd.client.jobs import registry
from jobd.core.catalog import Catalog, catalog_faults
from jobd.core.errors import ConfigError
from jobd.core.settings import Settings

_NOT_JOB_CODE = {"__main__", "conftest", "tests", "migrations"}
_DJANGO = "jobd.integrations.django"


def load_jobs(settings: Settings) -> Catalog:
    """Raises ConfigError if the jobs don't fit the configuration, and whatever their code raises."""
    release = settings.release
    os.chdir(release.directory)
    os.environ.update(JOBD_CONFIG=release.config_path, JOBD_ENV=settings.environment)
    sys.path[:0] = release.path
    configure(settings.client)
    names = [name for name in release.imports if name != _DJANGO]
    if _DJANGO in release.imports or (
        os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django")
    ):
        names += importlib.import_module(f"{_DJANGO}.worker").set_up()
    for name in names:
        _import_tree(name)
    catalog = {name: job.spec for name, job in registry.items()}
    if not catalog:
        raise ConfigError(f"{release.config_path}: imports: no @jobd.job in {', '.join(release.imports)}")
    if faults := catalog_faults(catalog, settings):
        raise ConfigError("\n".join(faults))
    return catalog


def _import_tree(name: str) -> None:
    module = importlib.import_module(name)
    folders = list(getattr(module, "__path__", []))
    children = {child.name for child in pkgutil.iter_modules(folders)}
    children |= {
        file.parent.name for folder in folders for file in Path(folder).glob("*/*.py")
    }  # no __init__.py
    for child in sorted(children - _NOT_JOB_CODE):
        if not child.startswith("test_") and "." not in child:
            _import_tree(f"{name}.{child}")
