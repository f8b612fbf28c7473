"""A loopback TCP proxy. It stands for the Service in front of replicas, or for the network behind one."""

import itertools
import socket
import threading
from contextlib import suppress

from tests.e2e.processes import free_port


class Proxy:
    """New connections go to `backends`, a list of ports, in turn. As with a Service, open ones stay put."""

    def __init__(self, *backends):
        self.backends = list(backends)
        self.port = free_port()
        self.sending = threading.Event()
        """While it is clear, what clients send waits here."""
        self.sending.set()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._open = []
        self._silenced = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.sending.set()
        self.cut()

    def cut(self):
        """Close the open connections, so that the next call needs a new handshake."""
        ends, self._open = self._open, []
        _close(*ends)

    def silence(self):
        """Lose everything on the open connections, even their end, as a firewall that forgot them would."""
        self._silenced.update(self._open)

    def _accept(self):
        for turn in itertools.count():
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            backends = list(self.backends)
            try:
                server = socket.create_connection(("127.0.0.1", backends[turn % len(backends)]))
            except (OSError, ZeroDivisionError):  # a Service does not try another backend either
                client.close()
                continue
            for end in (client, server):  # before `cut` can close them
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open += [client, server]
            for source, target in ((client, server), (server, client)):
                threading.Thread(
                    target=self._copy, args=(source, target, source is client), daemon=True
                ).start()

    def _copy(self, source, target, from_client):
        with suppress(OSError):
            while data := source.recv(65536):
                if from_client:
                    self.sending.wait()
                if source not in self._silenced:
                    target.sendall(data)
        if source not in self._silenced:
            _close(source, target)


def _close(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)  # wakes the thread that waits on it
        end.close()
