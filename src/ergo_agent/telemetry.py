"""Telemetry for a process that has not set OpenTelemetry up itself, such as the `ergo` command."""

import os

from opentelemetry import metrics, trace

from ergo_runtime.errors import InputError
from ergo_runtime.integrations.telemetry import Telemetry


def from_environment() -> Telemetry:
    """Sends OTLP over HTTP, where the `OTEL_*` variables say. The SDK flushes at exit."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        _set_up()
    wanted = _variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    return Telemetry(content=wanted in ("true", "span_only", "span_and_event"))


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _exports(signal: str) -> bool:
    exporter = _variable(f"{signal}_EXPORTER") or "otlp"
    protocol = _variable(f"EXPORTER_OTLP_{signal}_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if exporter != "none" and (exporter, protocol or "http/protobuf") != ("otlp", "http/protobuf"):
        cause = f"The OTEL_* variables ask for {signal.lower()} by {protocol or exporter}."
        raise InputError(
            cause, "Use otlp with http/protobuf, or run under opentelemetry-instrument."
        )
    return exporter != "none"


def _set_up() -> None:
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    spans, measures = _exports("TRACES"), _exports("METRICS")
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "ergo"}))
    tracers = TracerProvider(resource=resource)
    if spans:
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(tracers)  # globally, so that a tool's own spans go along
    if measures:
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        metrics.set_meter_provider(MeterProvider([reader], resource))
