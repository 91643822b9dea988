"""The keys that name files and folders, relative to the configuration file."""

import os
import re
import sys

from jobd.config.document import Value
from jobd.config.parsers import Section
from jobd.core.settings import ReleaseSettings


def path(value: Value) -> str:
    text = value.text("a path")
    if bare := re.match(r"\$(\w+)", text):
        raise ValueError(f"expected a path, found {bare[0]} (did you mean ${{{bare[1]}}}?)")
    return os.path.expanduser(text)


def import_folder(value: Value) -> str:
    folder = os.path.realpath(os.path.join(value.document.folder, path(value)))
    if not os.path.exists(folder):
        raise ValueError(f"expected a folder that exists, found nothing at {folder}")
    return folder


def interpreter(value: Value) -> str:
    python = resolve_folder(os.path.join(value.document.folder, path(value)))
    if not (os.path.isfile(python) and os.access(python, os.X_OK)):
        raise ValueError(f"expected a Python interpreter, found no executable file at {python}")
    return python


def resolve_folder(file: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(file)), os.path.basename(file))


def state_dir(root: Section) -> str:
    document = root.place.document
    written: str = root.get("state_dir", ".jobd")
    if not os.path.isabs(written) and root.is_sound("state_dir"):
        folder = os.path.dirname(document.path)
        link = next(filter(os.path.islink, (folder, os.path.dirname(folder))), None)
        if link or document.environment != "local":
            reason = f"{link} is a symlink" if link else f"the environment is {document.environment!r}"
            found = repr(written) if "state_dir" in root.values else "none"
            root.at("state_dir").fault(
                f"expected an absolute path such as /var/lib/jobd since {reason}, found {found}; "
                "each release would get a store of its own"
            )
    return os.path.normpath(os.path.join(document.folder, written))


def release(root: Section, directory: str) -> ReleaseSettings:
    document = root.place.document
    directory = os.path.realpath(directory)
    if "imports" not in root.places:
        root.at("imports").fault("expected the modules that define jobs, such as [shop.jobs], found none")
    return ReleaseSettings(
        config_path=document.resolved_path,
        directory=directory,
        path=tuple(dict.fromkeys(root.get("path", (document.folder, directory)))),
        python=root.get("python") or resolve_folder(sys.executable),
        imports=root.get("imports", ()),
    )
