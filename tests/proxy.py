"""A loopback proxy in front of a private server, for the faults of a network."""

import contextlib
import socket
import threading


class Proxy:
    """`stall` delays all bytes, `refuse` hangs up, and `drop` passes requests on but loses their replies.

    A connection that has lost a reply stays open and silent for good.
    """

    def __init__(self, server):
        self._server_port = server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url.replace(f":{server.port}", f":{self._listener.getsockname()[1]}")
        self._sockets = set()
        self._flowing = threading.Event()
        self._released = threading.Event()
        self._hold = None
        self.loses_bells = False
        self.replies_lost = 0
        self.late_replies = 0
        self.restore()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.refuse()
        self.release()
        self._flowing.set()

    def drop(self):
        self._dropping = True

    def stall(self):
        self._flowing.clear()

    def refuse(self):
        self._refusing = True
        _hang_up(*self._sockets.copy())

    def restore(self):
        self._dropping = self._refusing = False
        self._flowing.set()

    def hold(self, text):
        """Delay the next request that has this text until `release`, and let others overtake it."""
        self._hold = text.encode()

    def release(self):
        self._released.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            self._sockets.add(client)
            try:
                if not self._refusing:
                    server.connect(("127.0.0.1", self._server_port))
                    self._relay(client, server)
            finally:
                self._sockets.discard(client)

    def _relay(self, client, server):
        marks = set()
        for each in (client, server):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=self._pass_replies, args=[server, client, marks], daemon=True)
        replies.start()
        with contextlib.suppress(OSError):
            for data in self._read(client):
                if b"SUBSCRIBE" in data or b"LISTEN" in data:
                    marks.add("bell")
                if self._hold and self._hold in data:
                    self._hold = None
                    self._released.wait()
                    marks.add("late")
                server.sendall(data)
        _hang_up(server, how=socket.SHUT_WR)
        replies.join()

    def _pass_replies(self, server, client, marks):
        with contextlib.suppress(OSError):
            for data in self._read(server):
                self.late_replies += "late" in marks
                if self._dropping or "silent" in marks or (self.loses_bells and "bell" in marks):
                    marks.add("silent")
                    self.replies_lost += 1
                else:
                    client.sendall(data)
        _hang_up(client)

    def _read(self, source):
        while data := source.recv(1 << 18):
            self._flowing.wait()
            yield data


def _hang_up(*sockets, how=socket.SHUT_RDWR):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(how)
