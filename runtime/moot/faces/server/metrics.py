"""This module counts requests and runs for Prometheus. No label holds text that a client chose."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from moot.faces.host.queue import Queue
from moot_actors.kernel.results import RunResult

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
