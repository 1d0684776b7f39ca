import asyncio
import os
import shutil
from pathlib import Path

import pytest

from ergo_runtime import InputError, Profile, tool
from ergo_runtime.binding import Binding
from ergo_runtime.errors import ProviderError
from ergo_runtime.testing import Bench, Live, ScriptedModel, call

from .case_kit import Shop
from .kit import write_agent

SAMPLE = Path(__file__).parent / "samples" / "recording-v1.json"
CASE = "prompt: When?\nfiles: {a.txt: Friday}\nexpect: {text: {contains: Friday}}\n"


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path.resolve() / "shop")


def record(shop, case, script):
    shop.passes(case, live=Live(ScriptedModel(script)), record=True)
    return shop.case().recording


def test_it_holds_no_key_or_path_and_replays_from_elsewhere(shop, tmp_path, monkeypatch):
    @tool(tier="read_only")
    def where() -> str:
        """Say where."""
        keys = os.getenv("OPENAI_API_KEY"), os.getenv("SHOP_PASS")
        return f"{Path.cwd()} {Path.home()} {shop.folder}/x {keys[0]} {keys[1]}"

    def read_by_full_path(request):
        return call("read", path=request.messages[-1].text.split()[0] + "/a.txt")

    secrets = {"OPENAI_API_KEY": "sk-0123456789", "SHOP_PASS": "tok-abcdefgh"}
    for name, value in {**secrets, "HOME": str(tmp_path / "ann")}.items():
        monkeypatch.setenv(name, value)
    shop.tools = [where]
    shop.lead(tools="where, read")
    script = [call("where"), read_by_full_path, "Friday, sk-0123456789."]
    text = record(shop, CASE, script).read_text()
    assert "<ergo:workspace> <ergo:home> <ergo:project>/x" in text
    assert not [word for word in (*secrets.values(), str(tmp_path), "ergo-test-") if word in text]
    monkeypatch.setenv("HOME", str(tmp_path / "bob"))
    shop.folder = shop.folder.rename(tmp_path.resolve() / "moved")
    shop.file = shop.folder / "tests" / shop.file.name
    shop.passes()


@pytest.mark.parametrize("tasks", [("Same.", "Same."), ("One.", "Two.")])
def test_parallel_tasks_replay_whichever_was_the_quicker(shop, tasks):
    class Model:
        def __init__(self):
            self.first_thread, self.second_is_done = None, asyncio.Event()
            jobs = [{"agent": "helper", "task": task} for task in tasks]
            read = call("read", path="a.txt")
            self.script = ScriptedModel(
                {"lead": [call("subagent", tasks=jobs), "Friday."], "helper": ["B", read, "A"]}
            )

        async def reply(self, request, deltas):
            self.first_thread = self.first_thread or request.thread
            if request.thread and request.thread == self.first_thread:
                await self.second_is_done.wait()
            elif request.thread:
                self.second_is_done.set()
            return await self.script.reply(request, deltas)

    shop.passes(CASE, live=Live(Model()), record=True)
    assert r"1. helper\nA\n\n## 2. helper\nB" in shop.case().recording.read_text()
    shop.passes()


def test_a_failed_delegate_replays_although_its_report_names_the_session(shop):
    script = [call("subagent", agent="helper", task="Look."), "", "Friday."]
    assert "<ergo:session>" in record(shop, CASE, script).read_text()
    shop.passes()


def change_signature(shop):
    @tool(tier="external")
    def refund(order: str) -> str:
        """Refund an order."""

    shop.tools = [refund]


@pytest.mark.parametrize(
    ("change", "diff"),
    [
        (lambda shop: shop.lead("Lead well."), "@@ system prompt\n-Lead.\n+Lead well."),
        (lambda shop: shop.lead(tools="read, write, bash, questionnaire"), "\n-refund\n"),
        (change_signature, '-   "type": "integer"\n+   "type": "string"'),
        (lambda shop: shop.case(CASE.replace("When", "Why")), "from the user\n-When?\n+Why?"),
        (lambda shop: shop.case(CASE.replace(": Friday}\n", ": Monday}\n")), "-Friday\n+Monday"),
        (lambda shop: shop.case(CASE + "output-schema: {type: object}"), "@@ output schema\n+{"),
        (
            lambda shop: write_agent(shop.folder, "helper", "Else.", role="meta", tools="read"),
            "request 1 of lead > helper",
        ),
    ],
)
def test_drift_fails_with_a_diff(shop, change, diff):
    task = call("subagent", agent="helper", task="Look.")
    record(shop, CASE, [task, call("read", path="a.txt"), "Friday.", "Friday."])
    shop.passes()
    change(shop)
    report = shop.fails()
    assert diff in report and report.count("a.ergo.yaml") == 1


def test_volatile_text_may_differ(shop):
    @tool(tier="read_only")
    def ticket() -> str:
        """Take a ticket."""
        return f"Ticket {os.urandom(8).hex()}."

    shop.tools = [ticket]
    shop.lead(tools="ticket")
    record(shop, CASE, [call("ticket"), "Friday."])
    assert "result of ticket" in shop.fails()
    shop.passes(CASE + "volatile: '[0-9a-f]{16}'")


@pytest.mark.parametrize(
    "script",
    [
        ["Monday."],
        [ProviderError("Down.")],
        [call("subagent", agent="helper", task="Look."), ProviderError("Down."), "Friday."],
    ],
)
def test_a_failed_run_leaves_the_recording_alone(shop, script):
    path = record(shop, CASE, ["Friday."])
    before = path.read_bytes()
    shop.fails(live=Live(ScriptedModel(script)), record=True)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_the_sample_replays_and_other_formats_are_refused(shop):
    (shop.folder / "harness.md").write_text("{{APPEND_SYSTEM_PROMPT}} In {{CWD}}.")
    write_agent(shop.folder, "lead", role="meta", tools="refund", system_prompt="harness.md")
    case = shop.case("prompt: Refund 7.\npolicy: {allow: refund}\nexpect: {calls: refund}")
    case.recording.parent.mkdir(parents=True)
    shutil.copyfile(SAMPLE, case.recording)
    assert shop.passes().text == "Order 7 is refunded."
    for text, message in (('{"version": 2}', "format 2"), ("<<<<<<<", "not a recording")):
        case.recording.write_text(text)
        with pytest.raises(InputError, match=message):
            shop.run()


def test_a_model_that_the_host_binds_is_called_only_in_a_live_run(shop):
    bound = ScriptedModel(["Friday, for real."])
    bench = Bench(
        shop.folder, agent="helper", resolve=lambda *_: Binding(instructions="Bound.", model=bound)
    )
    case = shop.case(CASE + "replies: [Friday.]")
    assert bench.check(case).text == "Friday." and bound.requests == []
    verdict = asyncio.run(bench.run(case, Live(ScriptedModel([]))))
    assert verdict.result.text == "Friday, for real." and "Bound." in bound.requests[0].system
    Bench(agents=[Profile(name="far", instructions="Go.", region="eu-west-1")]).check(case)


def test_a_graph_is_scripted_recorded_and_checked_before_it_runs(shop):
    (graph := shop.folder / "graphs" / "both.yaml").parent.mkdir()
    graph.write_text(
        "start: [a, b]\nnodes:\n"
        "  a: {agent: helper, input: 'Day of {{input}}', next: join}\n"
        "  b: {agent: helper, input: 'Hour of {{input}}', next: join}\n"
        "  join: {agent: lead}\n"
    )
    case = """
        graph: both
        prompt: the launch
        expect:
          calls: []
          delegations: [{agent: lead, task: {contains: "## a\\nFriday\\n\\n## b\\nNoon"}}]
    """
    replies = """
        replies:
          helper: [{task: {contains: Hour}, replies: Noon}, Friday]
          lead: Friday at noon.
    """
    assert shop.passes(case + replies).text == "Friday at noon."
    record(shop, case, {"helper": ["Friday", "Noon"], "lead": ["Then."]})
    assert shop.passes(case.replace("both", "../graphs/both.yaml")).text == "Then."
    graph.write_text(graph.read_text().replace("Hour", "Time"))
    assert "+Time of the launch" in shop.fails()
    graph.write_text(graph.read_text().replace("agent: lead", "agent: nobody"))
    with pytest.raises(InputError, match=r"a\.ergo\.yaml:1: .*both\.yaml:5: Node 'join'"):
        shop.run()


def test_a_recording_too_large_to_read_does_not_replace_the_old_one(shop, monkeypatch):
    old = record(shop, CASE, ["Friday."]).read_bytes()
    monkeypatch.setattr("ergo_runtime.testing.cases.recording.MAX_BYTES", len(old))
    with pytest.raises(InputError, match="would be larger"):
        record(shop, CASE, ["On Friday."])
    assert shop.case().recording.read_bytes() == old
