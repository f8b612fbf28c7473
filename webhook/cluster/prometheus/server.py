"""Instant queries, and what their failures mean."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec

from webhook.cluster.errors import ClusterError

log = logging.getLogger(__name__)
T = TypeVar("T")

Get = Callable[[str, Mapping[str, str]], Awaitable[tuple[int, bytes]]]
"""A GET of a path with a query, which gives the status and the body."""

_CONCURRENT = 3  # a shared Prometheus runs 20 queries at a time, and alerts need their turn
_LARGEST = 2**63  # no amount or count is larger, or negative; the comparison also drops NaN
_PROXY_ADVICE: dict[int, str] = {
    HTTPStatus.FORBIDDEN: 'add the rule {apiGroups: [""], resources: ["services/proxy"], verbs: ["get"]}',
    HTTPStatus.NOT_FOUND: "check --prometheus against 'kubectl get services -A'",
}


class PrometheusError(ClusterError):
    """Prometheus refused a query, or lacks what we need."""


class QueryLimitError(PrometheusError):
    """The query read too many samples or took too long, so a smaller one may pass."""


class Sample(msgspec.Struct, gc=False):
    labels: dict[str, str] = msgspec.field(name="metric")
    point: tuple[float, float] = msgspec.field(name="value")

    @property
    def value(self) -> float:
        return self.point[1]


class _Data(msgspec.Struct):
    result: list[Sample] = []


class _Answer(msgspec.Struct, rename="camel"):
    """Prometheus' answer, or the Status of an API server that could not pass the query on."""

    status: str = ""
    data: _Data | None = None
    warnings: list[str] = []
    error_type: str = ""
    error: str = ""
    kind: str = ""
    message: str = ""


class Prometheus:
    def __init__(self, runner: asyncio.Runner, get: Get, address: str, matchers: Sequence[str]) -> None:
        self.address = address
        """Without a password, so fit to print."""
        self.matchers = matchers
        self._runner = runner
        self._get = get
        self._now = str(int(time.time()))  # one moment for all queries, so that they see the same pods
        self._warned: set[str] = set()

    def each(self, jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Run a few jobs at a time. The first failure ends them all."""
        waiting, results = list(enumerate(jobs))[::-1], {}

        async def work() -> None:
            while waiting:
                index, job = waiting.pop()
                results[index] = await job

        async def run() -> None:
            async with asyncio.TaskGroup() as group:
                for _ in range(_CONCURRENT):
                    group.create_task(work())

        try:
            self._runner.run(run())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            for _, job in waiting:
                job.close()
        return [results[index] for index in sorted(results)]

    def series(self, metric: str, *matchers: str) -> str:
        """A selector, with the matchers of `--match`."""
        return f"{metric}{{{','.join(filter(None, [*matchers, *self.matchers]))}}}"

    async def query(self, expression: str) -> list[Sample]:
        status, body = await self._get("/api/v1/query", {"query": expression, "time": self._now})
        try:
            answer = msgspec.json.decode(body, type=_Answer, strict=False)  # its numbers are strings
        except (ValueError, RecursionError):  # a proxy's page
            answer = _Answer()
        if answer.status != "success" or answer.data is None:
            raise self._refusal(status, answer)
        for warning in set(answer.warnings) - self._warned:
            self._warned.add(warning)
            log.warning("Prometheus says: %s", warning)
        return [sample for sample in answer.data.result if 0 <= sample.value < _LARGEST]

    def _refusal(self, status: int, answer: _Answer) -> PrometheusError:
        said = " ".join((answer.error or f"HTTP {status}").split())
        if answer.kind == "Status":
            advice = _PROXY_ADVICE.get(status, "check the port, or use 'kubectl port-forward' and a URL")
            return PrometheusError(f"the API server cannot reach {self.address}: {answer.message}; {advice}")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return PrometheusError(
                f"{self.address} refused the login (HTTP {status}): pass --header 'Authorization: Bearer "
                "TOKEN', or for Mimir --header 'X-Scope-OrgID: TENANT'"
            )
        if answer.error_type == "timeout" or status in (
            HTTPStatus.UNPROCESSABLE_ENTITY,
            HTTPStatus.GATEWAY_TIMEOUT,
        ):
            return QueryLimitError(
                f"{self.address} refused even a small query ({said}): try a shorter --history"
            )
        if answer.error or status >= HTTPStatus.TOO_MANY_REQUESTS:
            return PrometheusError(f"{self.address} refused a query: {said}")
        return PrometheusError(
            f"{self.address} did not answer as Prometheus does ({said}): give --prometheus the address that "
            "comes before /api/v1/query, with any path prefix; a login page needs --header"
        )
