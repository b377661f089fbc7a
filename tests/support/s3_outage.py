"""A proxy on loopback in front of the tests' S3 server, which is too busy for a while."""

import re
import socket
import socketserver
import threading
import time
from contextlib import suppress

_BODY = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
_HEAD = b"HTTP/1.1 503 Slow Down\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(_BODY)


class Outage(socketserver.ThreadingTCPServer):
    """From the first request that matches `first_request` on, it answers 503 for `seconds`."""

    daemon_threads = True

    def __init__(self, server_port, first_request, seconds):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.begun, self.refused = self.server_address[1], threading.Event(), 0
        self._server_port, self._first_request, self._seconds = server_port, first_request, seconds
        self._ends_at = 0.0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, client, address):
        """The server closes a connection after one request, so only the first line matters."""
        with client.makefile("rb", 0) as file:
            line = file.readline()
        if not self.begun.is_set() and re.match(self._first_request, line.decode()):
            self._ends_at = time.monotonic() + self._seconds
            self.begun.set()
        if time.monotonic() < self._ends_at:
            self.refused += 1
            client.sendall(_HEAD + (b"" if line.startswith(b"HEAD") else _BODY))
            _pass_on(client, None)
            return
        with socket.create_connection(("127.0.0.1", self._server_port)) as server:
            server.sendall(line)
            threading.Thread(target=_pass_on, args=(client, server), daemon=True).start()
            _pass_on(server, client)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def _pass_on(source, target):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if target:
                target.sendall(data)
