"""An OpenTelemetry collector, which takes OTLP over HTTP as JSON or protobuf."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    name: str
    attributes: dict


def from_json(body):
    for resource in json.loads(body)["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                ids = (span.get(key, "") for key in ("traceId", "spanId", "parentSpanId"))
                yield Span(*ids, span["name"], {})


def from_protobuf(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                ids = (each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id))
                values = {
                    a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes
                }
                yield Span(*ids, span.name, values)


@contextmanager
def collector():
    """Gives Triton's flags for sending to it, and the list that it fills."""
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            spans.extend(
                (from_json if "json" in self.headers["Content-Type"] else from_protobuf)(body)
            )
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        settings = [
            "mode=opentelemetry",
            "level=TIMESTAMPS",
            "rate=0",
            f"opentelemetry,url=http://127.0.0.1:{server.server_port}/v1/traces",
            "opentelemetry,bsp_schedule_delay=200",
        ]
        try:
            yield [f"--trace-config={setting}" for setting in settings], spans
        finally:
            server.shutdown()
