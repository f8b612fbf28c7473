"""The HTTP side of `/mutate` and `/check`."""

import asyncio
from contextlib import nullcontext

from aiohttp import web
from aiohttp.http import HttpProcessingError

from webhook.admission.check import check
from webhook.admission.mutate import Mutator
from webhook.admission.wire import NotAReviewError
from webhook.model.state import ClusterState
from webhook.telemetry.metrics import BAD_REQUESTS

MAX_BODY_BYTES = 7 * 2**20  # a review can hold two objects of 3 MB
BODY_SECONDS = 5  # the API server has given up by then
LARGE_BODY_BYTES, MAX_LARGE_BODIES = 256 * 2**10, 4  # read at one time, so that memory stays bounded

_JSON = {"Content-Type": "application/json"}


class Endpoints:
    def __init__(self, mutator: Mutator, state: ClusterState) -> None:
        self.draining = False
        """Then each answer closes its connection, so that the API server moves to another replica."""
        self._mutator = mutator
        self._state = state
        self._large_bodies = asyncio.Semaphore(MAX_LARGE_BODIES)

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MAX_BODY_BYTES, handler_args={"auto_decompress": False})
        app.router.add_post("/mutate", self._handle)
        app.router.add_post("/check", self._handle)
        return app

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            body = await (request.read() if request.content.is_eof() else self._read_slowly(request))
            reply = check(body, self._state) if request.path == "/check" else await self._mutator.review(body)
            response = web.Response(body=reply, headers=_JSON)
        except NotAReviewError as error:
            response = _refusal(400, f"the body is not an AdmissionReview: {error}")
        except web.HTTPRequestEntityTooLarge:
            response = _refusal(413, f"the body is larger than {MAX_BODY_BYTES // 2**20} MiB")
        except TimeoutError:
            response = _refusal(408, f"the body did not arrive within {BODY_SECONDS} s")
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            response = _refusal(400, "the body broke off")
        if self.draining:
            response.force_close()
        return response

    async def _read_slowly(self, request: web.Request) -> bytes:
        length = request.content_length
        if length and length > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, length)
        turn = self._large_bodies if length is None or length > LARGE_BODY_BYTES else nullcontext()
        async with asyncio.timeout(BODY_SECONDS), turn:
            return await request.read()


def _refusal(status: int, cause: str) -> web.Response:
    BAD_REQUESTS.labels(status).inc()
    return web.Response(status=status, text=cause + "\n")
