"""Connects to the cluster that kubectl would talk to."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from webhook.cluster.client import Client
from webhook.cluster.login.kubeconfig import find_login
from webhook.cluster.transport import Transport


@asynccontextmanager
async def connect(kubeconfig: Path | None = None, context: str | None = None) -> AsyncIterator[Client]:
    login = find_login(kubeconfig, context)
    async with aclosing(Transport(login)) as transport:
        await transport.authenticator.current()  # bad credentials end the start, and not each request
        yield Client(transport, login.namespace)
