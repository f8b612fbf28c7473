"""The two ports."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

KEEPALIVE_SECONDS = 120  # must outlast the API server's 90 s, or it may reuse a connection as we close it
SHUTDOWN_SECONDS = 3  # for reviews in flight, which the API server gives 2 s


class ListenError(Exception):
    """The port cannot be opened."""


@asynccontextmanager
async def listening(
    app: web.Application, host: str, port: int, context: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Serve `app`, and yield the port, which the system picks where `port` is 0."""
    runner = web.AppRunner(
        app, access_log=None, keepalive_timeout=KEEPALIVE_SECONDS, shutdown_timeout=SHUTDOWN_SECONDS
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=context, backlog=1024).start()
        except OSError as error:
            raise ListenError(f"cannot listen on {host}:{port}: {error.strerror or error}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def status_application(waiting_for: Callable[[], list[str]]) -> web.Application:
    """`/healthz`, `/readyz` and `/metrics`. The replica is ready once it waits for nothing."""

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        causes = waiting_for()
        return (
            web.Response(status=503, text=f"not ready: {', '.join(causes)}\n")
            if causes
            else web.Response(text="ok\n")
        )

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    return app
