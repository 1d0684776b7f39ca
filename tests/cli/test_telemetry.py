import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from ergo_runtime import Budget, Decision, Policy, Runtime, ToolContext, tool
from ergo_runtime.errors import ProviderError
from ergo_runtime.integrations.telemetry import Telemetry
from ergo_runtime.messages import AssistantMessage, Text, Usage
from ergo_runtime.testing import ScriptedModel, call

from ..core.kit import BYPASS, write_agent
from ..core.test_extensions import extension
from .models import calls, model_fixture, says  # noqa: F401

KEY = "sk-ant-0123456789abcdefghij"


class Rig:
    def __init__(self, root):
        self.root, self.exporter, self.reader = root, InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.tracers.get_tracer("app")
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        write_agent(root, "agent", tools="look, wait, subagent", delegates="kid", role="sub")
        write_agent(root, "kid", tools="look")

    def runtime(self, script, *extensions, content=False, **settings):
        @tool(tier="external")
        def look(what: str) -> str:
            """Look."""
            with self.tracer.start_as_current_span("query"):
                pass
            if "missing" in what:
                raise LookupError(what)
            return f"found {what}"

        @tool(tier="read_only")
        async def wait(context: ToolContext) -> None:
            """Wait."""
            if context.deps:
                context.deps[0].cancel()
            await asyncio.sleep(30)

        settings = {"model": ScriptedModel(script), "policy": BYPASS, "cwd": self.root, **settings}
        extensions = [Telemetry(self.tracers, self.meters, content=content), *extensions]
        env = {"ANTHROPIC_API_KEY": KEY}
        return Runtime(self.root, tools=[look, wait], extensions=extensions, env=env, **settings)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def paths(self):
        spans = {span.context.span_id: span for span in self.spans}

        def path(span):
            return f"{path(spans[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return [path(span) for span in self.spans]

    def ends(self):
        return [(s.name, s.attributes["ergo.status"]) for s in self.spans if s.name != "query"]

    def points(self, name):
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        return next(metric.data.data_points for metric in scope.metrics if metric.name == name)

    def everything(self):
        return "".join(s.to_json() for s in self.spans) + self.reader.get_metrics_data().to_json()


@pytest.fixture
def rig(tmp_path, caplog):
    yield Rig(tmp_path)
    assert not caplog.get_records("call")  # the SDK logs a bad attribute or a stray context


def test_spans_nest_by_delegation_under_the_callers(rig):
    def kid(request):
        return call("look", what="x") if len(request.messages) == 1 else "Seen."

    tasks = [{"agent": "kid", "task": task} for task in "ab"]
    runtime = rig.runtime({"agent": [call("subagent", tasks=tasks), "Done."], "kid": [kid] * 4})
    with rig.tracer.start_as_current_span("request"):
        result = runtime.run_sync("agent", "Go.")
    top = "request > invoke_agent agent"
    child = f"{top} > execute_tool subagent > invoke_agent kid"
    below = [
        "",
        " > chat model",
        " > chat model",
        " > execute_tool look",
        " > execute_tool look > query",
    ]
    expected = ["request", top, f"{top} > execute_tool subagent", *[f"{top} > chat model"] * 2]
    assert sorted(rig.paths()) == sorted(expected + [child + rest for rest in below] * 2)
    assert len({span.parent.span_id for span in rig.named("execute_tool look")}) == 2
    assert (
        rig.named("invoke_agent kid")[0].attributes["gen_ai.conversation.id"] == result.session_id
    )


def test_one_chat_span_covers_retries_and_a_fallback_and_counts_tokens(rig):
    reply = AssistantMessage([Text("Done.")], usage=Usage(10, 5, 100, 20))
    busy, down = (
        ProviderError("Busy.", retryable=True, retry_after=0),
        ProviderError("Down.", unavailable=True),
    )
    scripts = {"a": [down], "b": [busy, reply]}
    acme = extension(providers={"acme": lambda name: ScriptedModel(scripts[name])})
    rig.runtime([], acme, model="acme/a", fallbacks=["acme/b"]).run_sync("agent", "Go.")
    chat, _ = rig.spans
    assert (chat.name, chat.kind, chat.status.status_code) == (
        "chat b",
        SpanKind.CLIENT,
        StatusCode.UNSET,
    )
    assert (
        chat.attributes.items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "acme",
            "gen_ai.request.model": "b",
            "gen_ai.usage.input_tokens": 130,
            "gen_ai.usage.output_tokens": 5,
            "gen_ai.usage.cache_read.input_tokens": 100,
            "gen_ai.response.finish_reasons": ("stop",),
            "ergo.attempts": 3,
        }.items()
    )
    assert rig.points("gen_ai.client.inference.usage.input_tokens")[0].value == 130
    assert rig.points("gen_ai.client.inference.duration")[0].count == 1
    assert rig.points("gen_ai.invoke_agent.duration")[0].attributes["gen_ai.agent.name"] == "agent"


@pytest.mark.parametrize("content", [False, True])
def test_errors_are_marked_and_content_is_sent_only_if_asked_for_and_keys_never(rig, content):
    looks = [call("look", what=f"{what} PRIVATE {KEY}") for what in ("the", "missing")]
    script = [["PRIVATE", *looks], ProviderError(f"Refused PRIVATE {KEY}.")]
    rig.runtime(script, content=content).run_sync("agent", f"PRIVATE {KEY}")
    failed = [s for s in rig.spans if s.status.status_code is StatusCode.ERROR]
    assert [s.attributes["error.type"] for s in failed] == [
        "LookupError",
        "ProviderError",
        "failed",
    ]
    assert ("PRIVATE" in rig.everything()) == content and KEY not in rig.everything()
    if content:
        sent = json.loads(rig.named("chat model")[1].attributes["gen_ai.input.messages"])
        assert [message["role"] for message in sent] == ["user", "assistant", "tool", "tool"]
        assert sent[2]["parts"][0]["response"] == "found the PRIVATE [redacted key]"
        assert sent[1]["parts"][1]["id"] == sent[2]["parts"][0]["id"]


def test_a_span_gets_only_the_filtered_result(rig):
    hide = extension(after_call=lambda *_: "hidden")
    rig.runtime([call("look", what="x"), "Done."], hide, content=True).run_sync("agent", "Go.")
    assert "hidden" in rig.everything() and "found x" not in rig.everything()


def test_a_pause_ends_its_spans_without_an_error(rig):
    script = {"agent": [call("subagent", agent="kid", task="Go."), "Done."]}
    runtime = rig.runtime({**script, "kid": [call("look", what="x"), "Seen."]}, policy=Policy())
    paused = runtime.run_sync("agent", "Go.")
    waiting = ["invoke_agent kid", "execute_tool subagent", "invoke_agent agent"]
    assert rig.ends()[2:] == [(name, "paused") for name in waiting]
    decisions = {paused.approvals[0].id: Decision(True)}
    runtime.sync(lambda runtime: runtime.resume(paused.session_id, decisions))
    assert rig.ends()[5] == ("execute_tool look", "completed")
    assert rig.ends()[-1] == ("invoke_agent agent", "completed")
    assert all(span.status.is_unset for span in rig.spans)


@pytest.mark.parametrize("status", ["cancelled", "stopped"])
def test_cancelling_and_running_out_of_time_end_the_spans(rig, status):
    async def main(runtime):
        runs = []
        run = runtime.start("agent", "Go.", deps=runs)
        runs += [run] * (status == "cancelled")
        return await run

    budget = Budget(seconds=0.5 if status == "stopped" else None)
    assert rig.runtime([call("wait")], budget=budget).sync(main).status == status
    assert rig.ends()[1:] == [("execute_tool wait", status), ("invoke_agent agent", status)]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_the_command_exports_over_otlp(ergo, model):
    ergo.config.mkdir(parents=True)
    (ergo.config / "settings.json").write_text('{"ergo": {"extensions": ["otel"]}}')
    model.will(calls("ls"), says("PRIVATE"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        ergo.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        ergo("run", "PRIVATE")
        done = ergo("run", "Hi", env={"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, code=2)
        server.shutdown()
    assert "http/protobuf" in done.stderr and b"PRIVATE" not in b"".join(server.got.values())
    (sent,) = ExportTraceServiceRequest.FromString(server.got["/v1/traces"]).resource_spans
    *children, top = sent.scope_spans[0].spans
    assert [span.name for span in children] == ["chat m", "execute_tool ls", "chat m"]
    assert top.name == "invoke_agent chief-agent"
    assert {span.parent_span_id for span in children} == {top.span_id}
    attributes = {each.key: each.value.string_value for each in children[0].attributes}
    assert (attributes["gen_ai.provider.name"], attributes["server.address"]) == (
        "openai",
        "127.0.0.1",
    )
    (measured,) = ExportMetricsServiceRequest.FromString(server.got["/v1/metrics"]).resource_metrics
    assert "gen_ai.execute_tool.duration" in [m.name for m in measured.scope_metrics[0].metrics]
