"""Serving the dashboard."""

from typing import Annotated

from typer import BadParameter, Option

from jobd.cli import output
from jobd.cli.target import Target
from jobd.core.errors import ConfigError


def dashboard(
    target: Target,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 8642,
    read_only: Annotated[bool, Option("--read-only", help="Refuse to retry, forget or pause.")] = False,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="Serve HTTPS with this PEM file.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="The certificate's private key.")] = None,
    prefix: Annotated[str, Option(metavar="PATH", help="The path that a proxy serves it under.")] = "",
) -> None:
    """Serve the web dashboard for the whole fleet."""
    if tls_key and not tls_cert:
        raise BadParameter("--tls-key needs --tls-cert")
    try:
        from jobd.dashboard import create_app
        from jobd.dashboard.server import Server
    except ImportError as error:
        raise ConfigError(
            f"the dashboard needs libraries that can't be imported ({error}). "
            "Run `pip install starlette uvicorn jinja2`, or install jobd with its `dashboard` extra"
        ) from None
    app = create_app(target.config_path, env=target.env, read_only=read_only, prefix=prefix)
    server = Server(app, host, port, tls_cert, tls_key)
    if server.is_exposed:
        output.note(f"{host} is open to other hosts without TLS, so the token can be read on the network")
    output.say(f"Dashboard: {server.url}")
    output.say(f"Log in:    {server.login_link}")
    server.run()
