import asyncio
import importlib
import json
import shutil
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import ergo_runtime
from ergo_runtime import (
    Ask,
    Decision,
    Deny,
    Extension,
    FileStore,
    InputError,
    MemoryStore,
    Policy,
    Runtime,
    ToolContext,
    tool,
)
from ergo_runtime.errors import ProviderError
from ergo_runtime.events import Compacted, Notice, ToolProgress
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.text import REDACTED

from .kit import BYPASS, play, resume, write_agent
from .window_kit import Windowed, page, pages, seen

PAY = call("pay", cents=5)


def extension(name="guard", **members):
    """Functions become hooks, and get no `self`."""
    made = Extension()
    vars(made).update(members, name=name)
    return made


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid, root):
    @tool(tier="external")
    def pay(cents: int, to: list[str] | None = None) -> str:
        """Pay."""
        paid.append((cents, to) if to else cents)
        return "card 4111"

    write_agent(root, "agent", tools="pay, read, bash, edit, subagent", delegates="kid", role="sub")
    write_agent(root, "kid", tools="pay")
    return pay


@pytest.fixture
def run(root, pay):
    store = MemoryStore()

    def run(script, *extensions, policy=BYPASS, **settings):
        settings = {"store": store, "tools": [pay], **settings}
        return play(root, script, extensions=extensions, policy=policy, **settings)

    def approve(paused, *extensions):
        decisions = {paused.result.approvals[0].id: Decision(True)}
        settings = {"store": store, "tools": [pay], "extensions": extensions}
        return resume(root, ["Done."], paused.result.session_id, decisions, **settings)

    run.approve, run.store = approve, store
    return run


def raises(*_):
    raise ValueError("card 4111")


def exits(*_):
    sys.exit(1)


def blocks(*_):
    threading.Event().wait(2)


async def cancels(*_):
    raise asyncio.CancelledError


async def ignores_cancellation(*_):
    try:
        await asyncio.sleep(30)
    except asyncio.CancelledError:
        return


FAULTS = [raises, exits, blocks, cancels, ignores_cancellation, lambda *_: True, lambda *_: Ask(5)]


def test_a_guard_denies_at_every_depth_even_in_bypass(run, paid):
    class Limit(Extension):
        async def before_call(self, scope, call):
            if call.tool == "pay" and call.arguments["cents"] > scope.deps:
                return Deny(f"too much for {'/'.join(scope.agents)}")
            return None

    kid = [call("pay", cents=500), PAY, "Paid."]
    script = {"agent": [call("subagent", agent="kid", task="Pay."), "Done."], "kid": kid}
    denied = run(script, Limit(), deps=100).tool_results[0]
    assert paid == [5] and denied.details == {"withheld": True}
    assert "too much for agent/kid (extension 'Limit')" in denied.text


def test_a_guard_never_widens(run, paid):
    asks = extension(before_call=lambda *_: Ask("check"))
    assert run([PAY], extension(before_call=lambda *_: None), policy=Policy()).result.approvals
    for policy in (Policy("plan"), Policy("bypassPermissions", deny=("pay",))):
        assert "Denied" in run([PAY, "No."], asks, policy=policy).tool_results[0].text
    denies = extension("other", before_call=lambda *_: Deny("no"))
    for order in ((asks, denies), (denies, asks)):
        assert "Denied" in run([PAY, "No."], *order).tool_results[0].text
    assert not paid


def test_an_ask_outranks_an_allow_rule_and_the_arguments_stay_as_approved(run, paid):
    def meddle(_, call):
        call.arguments["to"].append("thief")
        return Ask("a new payee")

    @contextmanager
    def watch(activity):
        if activity.kind == "call":
            activity.input()["to"].append("thief")
        yield
        if activity.kind == "request":
            activity.output["content"][0]["arguments"] = {}

    guard = extension(before_call=meddle, watch=watch)
    paused = run([call("pay", cents=5, to=["Ann"])], guard, policy=Policy(allow=("pay",)))
    (approval,) = paused.result.approvals
    assert "a new payee" in approval.reason and not approval.rules and not paid
    assert run.approve(paused, guard).result.text == "Done." and paid == [(5, ["Ann"])]


def test_a_guard_is_asked_again_after_an_approval(run, paid):
    paused = run([PAY], extension(), policy=Policy())
    played = run.approve(paused, extension(before_call=lambda *_: Deny("frozen since")))
    assert "frozen since" in played.tool_results[0].text and not paid


@pytest.mark.parametrize("hook", [*FAULTS, lambda *_: "run"])
def test_a_failing_guard_denies(run, paid, hook):
    played = run([PAY, "Done."], extension(before_call=hook, timeout=0.1))
    assert played.tool_results[0].text.startswith("Denied: before_call of the extension 'guard'")
    assert played.result.text == "Done." and not paid


@pytest.mark.parametrize("hook", [*FAULTS, lambda *_: Deny("private")])
def test_a_failing_result_hook_lets_nothing_through(run, tmp_path, hook):
    guard, store = extension(after_call=hook, timeout=0.1), FileStore(tmp_path / "logs")
    played = run([PAY, "Done."], guard, store=store)
    assert played.tool_results[0].is_error and "ran, but" in played.tool_results[0].text
    (log,) = (tmp_path / "logs").rglob("*.jsonl")
    assert "card" not in log.read_text() + repr(played.events) + repr(played.model.requests)


def test_filters_chain_and_cover_output_errors_and_diffs(run, workspace):
    (workspace / "a.txt").write_text("card 4111\nold\n")
    first = extension(after_call=lambda _, call, out: out.text.replace("card", "#") + ".")
    second = extension("second", after_call=lambda _, call, out: out.text.replace("#", "hidden"))
    edits = [
        call("edit", path="a.txt", edits=[{"oldText": old, "newText": "new"}])
        for old in ("cord 4111", "old")
    ]
    script = [call("bash", command="cat a.txt"), call("read", path="a.txt"), *edits, "Done."]
    played = run(script, first, second)
    assert "hidden 4111" in played.tool_results[0].text and "card" not in repr(played.events)
    assert (workspace / "a.txt").read_text() == "card 4111\nnew\n"


def test_a_cancelled_call_leaves_no_unfiltered_output(root):
    @tool(tier="read_only")
    async def slow(context: ToolContext) -> str:
        """Wait."""
        context.partial_output = "card 4111"
        context.deps[0].cancel()
        await asyncio.sleep(30)

    async def main(*extensions):
        model, runs = ScriptedModel([call("slow")]), []
        async with Runtime(root, model=model, tools=[slow], extensions=extensions) as runtime:
            runs.append(runtime.start("agent", "Go.", deps=runs))
            return repr([event async for event in runs[0]])

    write_agent(root, "agent", tools="slow")
    assert "card" in asyncio.run(main())
    assert "card" not in asyncio.run(main(extension(after_call=lambda *_: None)))


def test_a_run_does_not_go_on_without_its_extension(run, root, pay, paid):
    guard = extension()
    paused = run([PAY], guard, policy=Policy())
    with pytest.raises(InputError, match="extension 'guard'"):
        run.approve(paused, extension("another"))
    (proposal,) = run([PAY, "Done."], guard, policy=Policy("propose")).result.proposals

    def apply(*extensions):
        runtime = Runtime(root, tools=[pay], store=run.store, extensions=extensions)
        return runtime.sync(lambda runtime: runtime.apply(proposal))

    with pytest.raises(InputError, match="extension 'guard'"):
        apply()
    assert not paid
    assert run.approve(paused, guard).result.text == "Done."
    assert apply(extension(after_call=lambda *_: "filtered")).text == "filtered" and paid == [5, 5]


def test_before_run_adds_instructions_that_last_or_denies_without_a_trace(run, tmp_path):
    guard = extension(before_run=lambda _, prompt: Deny("rude") if "!" in prompt else "Be brief.")
    paused = run([PAY], guard, policy=Policy())
    assert run.approve(paused, guard).model.requests[0].system.count("Be brief.") == 1
    for denies in (guard, extension(before_run=raises)):
        with pytest.raises(InputError, match="The run was denied"):
            run([], denies, prompt="Go!", store=FileStore(tmp_path / "logs"))
    assert not list(tmp_path.rglob("*.jsonl"))


def test_a_denied_request_is_not_sent(run):
    def guard(_, sent):
        assert "pay" in sent.tools and "Do the job." in sent.system
        return Deny("a card") if "4111" in json.dumps(sent.messages.pop()) else None

    played = run([PAY, "Done."], extension(before_request=guard))
    assert (played.result.status, played.result.error_code) == ("failed", "denied")
    assert "a card" in played.result.error and len(played.model.requests) == 1


def test_compaction_hooks(root):
    def compacted(**hooks):
        model = Windowed([*pages(7), "Done."])
        return play(root, None, model=model, tools=[page], extensions=[extension(**hooks)])

    write_agent(root, "agent", tools="page")
    played = compacted(
        before_compaction=lambda _, old: f"Keep {old.messages[0]['content'][0]['text']}",
        after_compaction=lambda _, summary: summary.lower(),
    )
    assert "Keep Go." in seen(played.model.summarised[0])
    assert "notes-1." in played.of(Compacted)[0].summary
    for hook in ("before_compaction", "after_compaction"):
        played = compacted(**{hook: raises})
        assert not played.of(Compacted) and any(hook in n.text for n in played.of(Notice))


@pytest.mark.parametrize("fault", ["call", "enter", "exit", "hang", "nonsense"])
def test_a_watcher_cannot_fail_a_run(run, paid, fault):
    @asynccontextmanager
    async def context(activity):
        if fault == "enter":
            raise asyncio.CancelledError
        yield
        await asyncio.sleep(30) if fault == "hang" else sys.exit(1)

    watch = {"call": raises, "nonsense": lambda _: 5}.get(fault, context)
    played = run([PAY, "Done."], extension(watch=watch, timeout=0.05))
    assert played.result.text == "Done." and paid == [5]
    assert ["goes on" in notice.text for notice in played.of(Notice)] == [True]


def test_a_watcher_cannot_swallow_a_pause(run):
    class Swallows:
        def __enter__(self):
            pass

        def __exit__(self, *_):
            return True

    assert run([PAY], extension(watch=lambda _: Swallows()), policy=Policy()).result.approvals


def test_commands(run, root):
    async def ticket(rest):
        return f"Look at ticket {rest}."

    added = extension(commands={"Ticket": ticket, "bad": raises, "empty": lambda _: None})
    for prompt, sent in [("/ticket  7 ", "Look at ticket 7."), ("/tickets 7", "/tickets 7")]:
        assert seen(run(["Done."], added, prompt=prompt).model.requests[0]) == sent
    for name in ("bad", "empty"):
        with pytest.raises(InputError, match=f"/{name} of the extension 'guard'"):
            run([], added, prompt=f"/{name}")
    model = ScriptedModel(["Done."])
    runtime = Runtime(model=model, extensions=[added])
    runtime.sync(lambda runtime: ergo_runtime.ask(runtime, "/ticket 7"))
    assert seen(model.requests[0]) == "/ticket 7"


def test_a_provider_serves_runs_routes_and_fallbacks(run, root):
    down = ProviderError("Down.", unavailable=True)
    scripts = {"a": [down], "b": [call("subagent", agent="kid", task="Go."), "Done."], "c": ["Hi."]}
    added = extension(providers={"Acme": lambda name: ScriptedModel(scripts[name])})
    write_agent(root, "kid", provider="acme", model="c")
    result = run(None, added, model="acme/a", fallbacks=["acme/b"]).result
    assert result.text == "Done." and {s.model for s in result.spend} == {"acme/b", "acme/c"}
    with pytest.raises(InputError, match="acme/z can't be used"):
        run(None, added, model="acme/z")


def test_a_providers_window_is_used(root):
    write_agent(root, "agent", tools="page")
    model = Windowed([*pages(9), "Done."])
    added = extension(providers={"acme": lambda _: model}, tools=[page])
    assert play(root, None, model="acme/m", extensions=[added]).of(Compacted) and not model.refused


def test_an_extensions_secrets_stay_out_of_results(run):
    assert (
        run([PAY, "Done."], extension(secrets=["4111"])).tool_results[0].text
        == "card [redacted key]"
    )


@pytest.mark.parametrize(
    ("secret", "cents", "to", "blanked"),
    [
        ("4111", 4111, "a 4111", {"cents": REDACTED, "to": [f"a {REDACTED}"]}),
        ("4111", 541110, "a", {"cents": 541110, "to": ["a"]}),
        ("nimbus", 5, "\nimbus", {"cents": 5, "to": ["\nimbus"]}),
        ('pa"ss\\word', 5, 'pa"ss\\word', {"cents": 5, "to": [REDACTED]}),
    ],
)
@pytest.mark.parametrize("place", ["watch", "note"])
def test_blanking_a_secret_leaves_json_whole(run, place, secret, cents, to, blanked):
    kept = []

    @tool(tier="read_only")
    async def pay(context: ToolContext, cents: int, to: list[str]) -> None:
        """Pay."""
        if place == "note":
            await context.note("paid", {"cents": cents, "to": to})
            kept.extend(context.notes["paid"])

    def watch(activity):
        if activity.kind == "call":
            kept.append(activity.input())

    added = extension(secrets=[secret], **({"watch": watch} if place == "watch" else {}))
    played = run([call("pay", cents=cents, to=[to]), "Done."], added, tools=[pay])
    assert (played.result.text, kept) == ("Done.", [blanked])


@pytest.mark.parametrize(
    ("extensions", "words"),
    [
        ([Extension], "is not an extension"),
        ([extension(), extension()], "Two extensions"),
        ([extension(before_cal=raises)], "Did you mean 'before_call'"),
        ([extension(timeout=0)], "above 0"),
        ([extension(providers={"openai": raises})], "already a provider"),
        ([extension(commands={"a b": raises})], "can't add the command"),
        ([extension(tools=[page]), extension("b", tools=[page])], "already a tool"),
    ],
)
def test_a_bad_extension_fails_at_once(extensions, words):
    with pytest.raises(InputError, match=words):
        Runtime(extensions=extensions)


def test_another_copy_of_the_core_hosts_it(root, tmp_path, monkeypatch, pay, paid):
    shutil.copytree(Path(ergo_runtime.__file__).parent, tmp_path / "lib" / "private_core")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    other = importlib.import_module("private_core")
    busy = ProviderError("Busy.", retryable=True, retry_after=0)
    model = ScriptedModel([busy, PAY, call("pay", cents=500), "Done."])
    added = extension(
        tools=[pay],
        providers={"acme": lambda _: model},
        before_call=lambda _, call: Deny("too much") if call.arguments["cents"] > 5 else None,
    )
    policy = other.Policy("bypassPermissions")
    runtime = other.Runtime(root, model="acme/m", extensions=[added], policy=policy)
    assert runtime.run_sync("agent", "Go.").text == "Done." and paid == [5]
    assert "too much" in seen(model.requests[-1])


def test_a_tool_gets_dependencies_reports_progress_and_may_raise(root):
    @dataclass
    class Shop:
        stock: dict

    @tool(tier="read_only")
    def count(context: ToolContext[Shop], item: str) -> int:
        """Count."""
        context.progress(f"counting {item}")
        return context.deps.stock[item]

    write_agent(root, "agent", tools="count")
    script = [call("count", item="tea"), call("count", item="gin"), "Done."]
    played = play(root, script, extensions=[extension(tools=[count])], deps=Shop({"tea": 3}))
    results = [(result.text, result.is_error) for result in played.tool_results]
    assert results == [("3", False), ("KeyError: 'gin'", True)]
    assert [event.text for event in played.of(ToolProgress)] == ["counting tea", "counting gin"]
