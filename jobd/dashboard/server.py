"""The dashboard as a process of its own."""

import ipaddress
import socket

import uvicorn

from jobd.core.errors import ConfigError, JobdError
from jobd.dashboard.app import Dashboard
from jobd.dashboard.visit import link


class Server:
    """Listens from the moment it is made, so that its link works as soon as it is printed."""

    def __init__(
        self, app: Dashboard, host: str, port: int, tls_cert: str | None, tls_key: str | None
    ) -> None:
        self._config = uvicorn.Config(
            app,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            access_log=False,  # it would record the login link
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        try:
            self._config.load()
        except OSError as error:
            raise ConfigError(f"can't use the TLS certificate {tls_cert} and its key: {error}") from None
        is_v6 = ":" in host
        try:
            self._socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
            )
        except OSError as error:
            raise JobdError(f"can't listen on {host} port {port}: {error.strerror}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        shown = socket.gethostname() if address.is_unspecified else f"[{host}]" if is_v6 else host
        self.is_exposed = not (address.is_loopback or tls_cert)
        self.url = f"{'https' if tls_cert else 'http'}://{shown}:{port}{app.prefix}/"
        self.login_link = self.url + link("login", token=app.access.token)

    def run(self) -> None:
        uvicorn.Server(self._config).run([self._socket])
