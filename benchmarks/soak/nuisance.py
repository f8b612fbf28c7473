"""Clients that are slow, break off, or send what is no review. Each that waits for an answer checks it."""

import socket
import ssl
import struct
import time
from collections import Counter
from contextlib import suppress

from benchmarks.load import Connection, request_head
from benchmarks.table import require


def slow_clients(clock, port, series):
    counts = Counter()
    for turn in clock.turns(0):
        body = series.body(turn)
        data = request_head(len(body)) + body
        with Connection(port) as stalled, Connection(port) as mute, Connection(port) as trickling:
            stalled.socket.sendall(data[:-100])
            mute.socket.sendall(data[:20])
            for start in range(0, len(data), 500):
                trickling.socket.sendall(data[start : start + 500])
                time.sleep(0.05)
            series.check(trickling.answer())
            _expect(stalled, 408, "a body that stalls")
        counts["slow clients"] += 3
    return counts


def broken_connections(clock, port, series):
    hello, body = _client_hello(), series.body(0)
    request = request_head(len(body)) + body
    openings = [b"", hello[:40], hello, hello + b"\x17\x03\x03\x00\x04junk", bytes(range(256)), request[:300]]
    counts = Counter()
    for _ in clock.turns(0.2):
        for opening in openings:
            with socket.create_connection(("127.0.0.1", port), 30) as plain:
                plain.sendall(opening)
        with (
            socket.create_connection(("127.0.0.1", port), 30) as plain,
            suppress(ssl.SSLCertVerificationError),
        ):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
                plain, server_hostname="localhost"
            )  # trusts no one
        for sent in (request[:-100], request):
            with Connection(port) as connection:
                connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.socket.sendall(sent)
        counts.update({"broken handshakes": len(openings) + 1, "resets": 2})
    return counts


def bad_bodies(clock, port, series):
    counts = Counter()
    for turn in clock.turns(0.2):
        body = series.body(turn)
        refused = {
            "nothing": b"",
            "half a review": body[: 1 + turn * 97 % (len(body) - 1)],
            "a review of another kind": body.replace(b'"AdmissionReview"', b'"Pod"'),
            "bytes that are no text": bytes(range(128, 256)) * 8,
            "deep nesting": b'{"x":' + b"[" * 100_000,
        }
        for name, bad in refused.items():
            with Connection(port) as connection:
                connection.send(bad)
                _expect(connection, 400, name)
        with Connection(port) as connection:
            connection.socket.sendall(request_head(8 * 2**20) + body)
            _expect(connection, 413, "8 MiB")
        with Connection(port) as connection:
            unreadable = connection.ask(body.replace(b'"containers":[', b'"containers":[7,'))
            require(series.read(unreadable) == (turn, series.agent(turn).declared), unreadable)
            series.check(connection.ask(body.replace(b"logs.example", b"x" * 10**6)))
        counts.update({"bad bodies": len(refused) + 2, "reviews of 1 MB": 1})
    return counts


def _expect(connection, wanted, name):
    status, body = connection.receive()
    require(status == wanted, f"{name} got {status}, not {wanted}: {body[:300]}")


def _client_hello():
    outgoing = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, False, "localhost")
    with suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return outgoing.read()
