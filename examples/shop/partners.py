"""A pretend outside world on loopback: an accounts service and the tenants' webhook receivers.

It answers the first request for each invoice with 503, and keeps what it accepts in .jobd/shop/received.
"""

import json
import threading
from contextlib import closing
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

import jobd

RECEIVED = Path(".jobd/shop/received")


class Partner(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        file = RECEIVED / f"{quote(self.path.strip('/').replace('/', '-'))}.jsonl"
        is_busy = self.path.startswith("/invoices/") and not file.exists()
        with open(file, "ab") as accepted:
            accepted.write(b"" if is_busy else body + b"\n")
        self.send_response_only(HTTPStatus.SERVICE_UNAVAILABLE if is_busy else HTTPStatus.NO_CONTENT)
        self.end_headers()


@cache
def _server() -> HTTPServer:
    return HTTPServer(("127.0.0.1", 0), Partner)


@jobd.on_worker_start
def serve() -> None:
    """Each worker runs its own, so the example needs no other process and no fixed port."""
    RECEIVED.mkdir(parents=True, exist_ok=True)
    threading.Thread(target=_server().serve_forever, daemon=True).start()


def post(path: str, document: object) -> None:
    with closing(HTTPConnection("127.0.0.1", _server().server_port, timeout=10)) as connection:
        connection.request("POST", quote(path), json.dumps(document))
        if (status := connection.getresponse().status) != HTTPStatus.NO_CONTENT:
            raise ConnectionError(f"{path} answered {status}")
