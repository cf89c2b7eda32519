"""The server's log and its Prometheus metrics. Neither holds text that a client chose."""

import json
import logging
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import trio
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.faces.host.queue import Queue
from moot_actors.kernel.results import RunResult

logger = logging.getLogger("moot.faces.server")

_EVERY_RESPONSE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_POLLED = ("/healthz", "/metrics")
MEDIA_TYPE = "text/plain; version=0.0.4"
_RUN_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 1_800, 3_600)


class Metrics:
    """Holds one server's counters, in a registry of their own."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"moot_{name}", meaning, labels, registry=registry)

        self._requests = counter("http_requests", "Requests answered.", "route", "status")
        self._runs = counter("runs", "Runs finished.", "tool", "status")
        self._steps = counter(
            "member_steps", "Members' turns in finished runs.", "provider", "phase", "status"
        )
        self._calls = counter("calls", "Billable generations of finished runs.", "tool")
        self._tokens = counter("tokens", "Tokens of finished runs.", "direction")
        self._cost = counter("cost_usd", "The known cost of finished runs.", "tool")
        self._duration = Histogram(
            "moot_run_seconds", "How long runs took.", ["tool"], buckets=_RUN_SECONDS, registry=registry
        )

    def watch(self, queue: Queue) -> None:
        """Report the length of this queue's lanes at each scrape."""
        self._registry.register(_Lanes(queue))

    def count_request(self, route: str, status: int) -> None:
        self._requests.labels(route, status).inc()

    def count_result(self, result: RunResult) -> None:
        self._runs.labels(result.tool, result.status).inc()
        self._duration.labels(result.tool).observe(result.duration_ms / 1_000)
        self._calls.labels(result.tool).inc(result.cost.calls)
        self._cost.labels(result.tool).inc(result.cost.known_usd)
        self._tokens.labels("input").inc(result.cost.input_tokens)
        self._tokens.labels("output").inc(result.cost.output_tokens)
        for span in result.timeline:
            self._steps.labels(span.member.partition("/")[0], span.phase, span.status).inc()

    def exposition(self) -> bytes:
        """Return all metrics in Prometheus's text format."""
        return generate_latest(self._registry)


class _Lanes(Collector):
    def __init__(self, queue: Queue) -> None:
        self._queue = queue

    def collect(self) -> Iterator[Metric]:
        running = GaugeMetricFamily("moot_runs_running", "Runs that have their turn.", labels=["lane"])
        queued = GaugeMetricFamily("moot_runs_queued", "Runs that wait for their turn.", labels=["lane"])
        for lane in self._queue.lanes:
            running.add_metric([lane.name], lane.running)
            queued.add_metric([lane.name], lane.waiting)
        yield from (running, queued)


class JsonFormatter(logging.Formatter):
    """Formats a record as JSON, without any text that could quote a prompt or a key."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Only Moot's own messages are known to quote no request, so of another library's only the place.
            "message": record.getMessage()
            if _is_ours(record)
            else f"{record.name}: {_source_location(record)}",
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _describe_exception(record.exc_info[1])
        return json.dumps(line)


def log_as_json() -> None:
    """Send all of this process's logging and warnings through `JsonFormatter`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("moot").setLevel(logging.INFO)


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == "moot"


def _source_location(record: logging.LogRecord) -> str:
    return f"{record.filename}:{record.lineno} in {record.funcName}"


def _describe_exception(error: BaseException) -> list[dict[str, object]]:
    """Types and places. An exception's own text may quote a prompt or a key."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _describe_exception(inner)]
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}" for frame in frames]
    return [{"type": type(error).__name__, "stack": stack}]


class RequestLog:
    """Logs and counts each request by its route's pattern, since a path or a query can hold anything."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        began = trio.current_time()

        async def observe(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _EVERY_RESPONSE.items():
                    headers.setdefault(name, value)
                self._record(scope, message["status"], trio.current_time() - began)
            await send(message)

        try:
            await self._app(scope, receive, observe)
        except Exception:
            logger.exception("request failed")

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = scope["route"].path if "route" in scope else "none"
        self._metrics.count_request(route, status)
        if route in _POLLED and status == 200:
            return
        fields = {
            "route": route,
            "status": status,
            "durationMs": round(seconds * 1_000),
            "peer": scope["client"][0],
        }
        if "route" in scope and status != 405:
            fields["method"] = scope["method"]
        if status < 400 and (run_id := scope["path_params"].get("id")):
            fields["runId"] = run_id
        logger.info("request", extra={"fields": fields})
