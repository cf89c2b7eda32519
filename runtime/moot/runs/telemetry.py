"""Spans through OpenTelemetry's API. This module is imported only by a program that uses OpenTelemetry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace

from moot_actors.kernel.tracing import Attributes, Tracer, TraceSpan


class OpenTelemetryTracer(Tracer):
    def __init__(self, provider: trace.TracerProvider | None, *, with_content: bool) -> None:
        self._tracer = trace.get_tracer("moot", tracer_provider=provider)
        self._with_content = with_content

    @contextmanager
    def span(self, name: str, attributes: Attributes, *, is_client: bool = False) -> Iterator[TraceSpan]:
        # An exception's message can quote a prompt, so only its type is recorded.
        with self._tracer.start_as_current_span(
            name,
            kind=trace.SpanKind.CLIENT if is_client else trace.SpanKind.INTERNAL,
            attributes=_known(attributes),
            record_exception=False,
            set_status_on_exception=False,
        ) as current:
            span = _Span(current, self._with_content)
            try:
                yield span
            except BaseException as error:
                if not span.has_status:
                    kind = getattr(error, "kind", type(error).__name__)
                    span.end_as(str(kind) if isinstance(error, Exception) else "cancelled")
                raise


@dataclass
class _Span(TraceSpan):
    span: trace.Span
    with_content: bool
    has_status: bool = False

    def set(self, attributes: Attributes) -> None:
        self.span.set_attributes(_known(attributes))

    def set_content(self, attributes: Callable[[], Attributes]) -> None:
        if self.with_content and self.span.is_recording():
            self.set(attributes())

    def end_as(self, status: str) -> None:
        self.has_status = True
        self.span.set_attribute("moot.status", status)
        if status not in ("ok", "pass", "cancelled"):
            self.span.set_attribute("error.type", status)
            self.span.set_status(trace.StatusCode.ERROR)


def _known(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
