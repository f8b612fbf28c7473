"""Records every change of a kind, so that a test can look at states that did not last."""

import http.client
import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress

from tests.e2e.api import url


@contextmanager
def watching(plane, resource, namespace="", on_event=None):
    """A list that grows by the watch's events, in order. It starts with the objects that exist."""
    context = ssl.create_default_context(cafile=plane.ca_file)
    connection = http.client.HTTPSConnection("127.0.0.1", plane.port, context=context)
    path = f"{url(resource, namespace=namespace)}?watch=true&resourceVersion=0"
    connection.request("GET", path, headers={"Authorization": f"Bearer {plane.token}"})
    stream, events = connection.getresponse(), []
    assert stream.status == 200, stream.read()

    def read():
        with suppress(OSError, http.client.HTTPException):
            for line in stream:
                events.append(json.loads(line))
                if on_event:
                    on_event(events[-1])

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield events
        assert reader.is_alive(), f"the watch of {resource} ended early"
    finally:
        with suppress(OSError):
            socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)  # below TLS, which the reader is using
        reader.join()
        connection.close()
