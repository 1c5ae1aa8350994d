"""Spans, as a collector on loopback receives them."""

import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.triaging import cheap


@contextmanager
def collector(status=200):
    """Gives its URL, and the path, headers and body of each request."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def spans_in(received):
    requests = (ExportTraceServiceRequest.FromString(body) for _, _, body in received)
    return [span for each in requests for of in each.resource_spans for scope in of.scope_spans for span in scope.spans]


def test_each_classification_is_a_span_with_no_text_and_no_ambient_variable_has_a_say(
    start_triage, classifier, monkeypatch
):
    with collector() as (url, received), collector() as (elsewhere, strayed):
        for name in ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere)
        for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_RESOURCE_ATTRIBUTES"):
            monkeypatch.setenv(name, "extra=ambient")
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
        gateway = start_triage(**cheap(classifier), telemetry={"otlp_url": url, "token": "the-token"})
        gateway.mention("secret")
        gateway.say("noise secret")
        gateway.advance(30)
        gateway.stop()
    start_triage()

    mention, batched = spans_in(received)
    told = [{each.key: each.value.string_value for each in span.attributes} for span in (mention, batched)]
    assert [each["hushgate.category"] for each in told] == ["mention", "noise"]
    assert told[1]["gen_ai.request.model"] == "small-2027-01"
    assert batched.end_time_unix_nano - batched.start_time_unix_nano == 30 * 10**9
    assert {(path, headers["authorization"]) for path, headers, _ in received} == {("/v1/traces", "Bearer the-token")}
    assert not strayed and "secret" not in str(received) and "ambient" not in str(received)


def test_a_collector_that_refuses_costs_no_message_and_is_logged_once(start_triage, telegram, caplog):
    with collector(503) as (url, received):
        gateway = start_triage(telemetry={"otlp_url": f"{url}/v1/traces"})
        gateway.mention()
        gateway.stop()
    start_triage()
    assert len(telegram.pings) == 1 and [path for path, _, _ in received] == ["/v1/traces"]
    assert caplog.text.count("spans are dropped") == 1


def test_the_gateway_does_not_import_opentelemetry_or_the_models_sdk_unasked():
    script = "import sys, supervisors.gateway; sys.exit(bool({'opentelemetry', 'openai'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
