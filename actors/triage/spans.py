"""A span for each classification, sent over OTLP. It holds no message's text. Slow to import."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import httpx2
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from actors.runtime.actor import log
from config.triage import Telemetry
from protocols.events import HOST, Event
from protocols.judgment import Turn
from protocols.triage import ChannelMessage, Triaged

_PATH = "/v1/traces"
_TIMEOUT_SECONDS = 2
_MAX_WAITING = 8192


class _Exporter(SpanExporter):
    """The library's own takes headers, certificates and a proxy from the environment, whatever it is given."""

    def __init__(self, config: Telemetry) -> None:
        self._url = str(config.otlp_url).rstrip("/").removesuffix(_PATH) + _PATH
        headers = {"content-type": "application/x-protobuf"}
        if config.token:
            headers["authorization"] = f"Bearer {config.token.reveal()}"
        self._http = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False)
        self._failing = False
        self.closing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self.closing and self._failing:  # Each batch that still waits would hold up the stop for a timeout.
            return SpanExportResult.FAILURE
        try:
            answer = self._http.post(self._url, content=encode_spans(spans).SerializeToString())
            trouble = None if answer.is_success else f"answered {answer.status_code}"
        except httpx2.HTTPError:
            trouble = "cannot be reached"
        if trouble and not self._failing:
            log.warning("spans are dropped: the collector at `telemetry.otlp_url` %s", trouble)
        self._failing = trouble is not None
        return SpanExportResult.FAILURE if trouble else SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self._http.close()


class Spans:
    def __init__(self, config: Telemetry) -> None:
        resource = Resource({"service.name": "hushgate", "host.name": HOST})
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
        self._exporter = _Exporter(config)
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter, _MAX_WAITING, 1000, 512))
        self._tracer = self._provider.get_tracer("hushgate.triage")

    def record(
        self, classified: Sequence[tuple[Event[ChannelMessage], Triaged]], now: datetime, turn: Turn | None
    ) -> None:
        """Each runs from the message's arrival, so it shows the wait in a batch."""
        of_model = {"gen_ai.request.model": turn.model, "hushgate.batch.tokens": turn.tokens} if turn else {}
        for event, verdict in classified:
            attributes: dict[str, Any] = {
                "hushgate.flow_id": event.flow_id,
                "hushgate.platform": event.payload.platform,
                "hushgate.channel_id": event.payload.channel_id,
                "hushgate.category": verdict.category,
                "hushgate.reason": verdict.why,
                **of_model,
            }
            start = min(event.recorded_at, now)
            self._tracer.start_span("triage", attributes=attributes, start_time=_ns(start)).end(_ns(now))

    def close(self) -> None:
        self._exporter.closing = True
        self._provider.shutdown()


def _ns(at: datetime) -> int:
    return round(at.timestamp() * 1e6) * 1000
