"""Which installation a command is about. These options go before or after any subcommand."""

import functools
import os
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from jobd import config
from jobd.ops.protocol import SOCKET_NAME

_PANEL = "Installation"


@dataclass
class Target:
    config: Annotated[
        str | None,
        Option(
            "--config",
            "-c",
            metavar="FILE",
            help="Default: $JOBD_CONFIG, ./jobd.yaml, ./config/jobd.yaml, /etc/jobd/jobd.yaml.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    env: Annotated[
        str | None,
        Option("--env", metavar="NAME", help="Default: $JOBD_ENV, or local.", rich_help_panel=_PANEL),
    ] = None
    socket: Annotated[
        str | None,
        Option("--socket", metavar="PATH", help="Default: jobd.sock in state_dir.", rich_help_panel=_PANEL),
    ] = None

    @functools.cached_property
    def config_path(self) -> str:
        return config.locate(self.config)

    @functools.cached_property
    def socket_path(self) -> str:
        return self.socket or os.path.join(config.load_state_dir(self.config_path, self.env), SOCKET_NAME)
