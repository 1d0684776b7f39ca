"""Spans and metrics by OpenTelemetry's GenAI conventions, as an ordinary extension."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import metrics, trace

from ... import __version__
from ...extensions import Activity, Extension
from ...providers.table import provider_of
from .content import content_of, finish_reason

_OPERATIONS = {
    "agent": "invoke_agent",
    "program": "invoke_workflow",
    "request": "chat",
    "summary": "chat",
    "sampling": "chat",
    "call": "execute_tool",
}
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "moonshotai": "moonshot_ai",
    "openai-chat": "openai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_DURATIONS = {
    "chat": "gen_ai.client.inference.duration",
    "execute_tool": "gen_ai.execute_tool.duration",
    "invoke_agent": "gen_ai.invoke_agent.duration",
    "invoke_workflow": "gen_ai.invoke_workflow.duration",
}
_TOKENS = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens")
_SECONDS = [0.01 * 2**n for n in range(14)]
_LONG_SECONDS = [0.1 * 2**n for n in range(16)]


class Telemetry(Extension):
    """Uses the global providers unless it is given others.

    With `content`, spans also hold prompts, replies, arguments, results and the text of errors.
    """

    name = "otel"

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        *,
        content: bool = False,
    ) -> None:
        self._content = content
        self._tracer = trace.get_tracer("ergo", __version__, tracer_provider)
        meter = metrics.get_meter("ergo", __version__, meter_provider)
        self._durations = {
            operation: meter.create_histogram(
                name,
                "s",
                explicit_bucket_boundaries_advisory=(
                    _LONG_SECONDS if operation.startswith("invoke") else _SECONDS
                ),
            )
            for operation, name in _DURATIONS.items()
        }
        self._tokens = {
            kind: meter.create_counter(f"gen_ai.client.inference.usage.{kind}", "{token}")
            for kind in _TOKENS
        }

    @contextmanager
    def watch(self, activity: Activity) -> Iterator[None]:
        operation, scope = _OPERATIONS[activity.kind], activity.scope
        name, attributes = _identity(activity)
        attributes["gen_ai.conversation.id"] = scope.session_id
        if activity.kind != "program":
            attributes["gen_ai.agent.name"] = scope.agents[-1]
        if activity.id:
            attributes["gen_ai.tool.call.id"] = activity.id
        kind = trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL
        began = time.perf_counter()
        with self._tracer.start_as_current_span(
            name, kind=kind, attributes=attributes, record_exception=False
        ) as span:
            yield
            self._finish(span, activity, time.perf_counter() - began)

    def _finish(self, span: trace.Span, activity: Activity, seconds: float) -> None:
        operation = _OPERATIONS[activity.kind]
        name, attributes = _identity(activity)  # a fallback may have changed it
        span.update_name(name)
        span.set_attribute("ergo.status", activity.status)
        if activity.error_type:
            attributes["error.type"] = activity.error_type
            span.set_status(trace.StatusCode.ERROR, activity.error if self._content else None)
        span.set_attributes(attributes)
        if activity.status == "completed" or activity.error_type:  # the others were cut short
            self._durations[operation].record(seconds, attributes)
        if operation == "chat":
            span.set_attribute("ergo.attempts", activity.attempts)
            span.set_attribute("ergo.summary", activity.kind == "summary")
            if activity.output:
                self._note_reply(span, activity.output, attributes)
        if self._content and span.is_recording():
            span.set_attributes(content_of(activity))

    def _note_reply(self, span: trace.Span, reply: dict[str, Any], labels: dict[str, Any]) -> None:
        span.set_attribute("gen_ai.response.finish_reasons", [finish_reason(reply)])
        if "cost" in reply:
            span.set_attribute("ergo.cost", reply["cost"])
        if usage := reply.get("usage"):
            read, written = usage["cacheRead"], usage["cacheWrite"]
            counts = (usage["input"] + read + written, usage["output"], read, written)
            for kind, count in zip(_TOKENS, counts, strict=True):
                span.set_attribute(f"gen_ai.usage.{kind}", count)
                self._tokens[kind].add(count, labels | {"gen_ai.token.modality": "unknown"})


def _identity(activity: Activity) -> tuple[str, dict[str, Any]]:
    """The span's name, and the attributes that have few enough values to label a metric."""
    operation, subject = _OPERATIONS[activity.kind], activity.name
    attributes: dict[str, Any] = {"gen_ai.operation.name": operation}
    if operation == "chat":
        provider, subject = provider_of(subject), subject.partition("/")[2]
        attributes["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider)
        attributes["gen_ai.request.model"] = subject
        if activity.server:
            attributes["server.address"], attributes["server.port"] = activity.server
    elif activity.kind == "call":
        attributes |= {"gen_ai.tool.name": subject, "gen_ai.tool.type": "function"}
    else:
        attributes[f"gen_ai.{operation.removeprefix('invoke_')}.name"] = subject
    return f"{operation} {subject}", attributes
