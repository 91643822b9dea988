"""`jobd run --watch`: reloading when code or configuration changes."""

import os
from collections.abc import Callable

from jobd.core.settings import ReleaseSettings


def watch_for_ever(release: ReleaseSettings, on_change: Callable[[], object]) -> None:
    import watchfiles

    folders = {*release.path, os.path.dirname(release.config_path)}
    matters = watchfiles.PythonFilter(extra_extensions=[os.path.basename(release.config_path)])
    for _ in watchfiles.watch(*folders, watch_filter=matters, ignore_permission_denied=True):
        on_change()
