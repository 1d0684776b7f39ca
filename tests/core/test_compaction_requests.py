"""What a front end asks for between runs."""

import asyncio

import pytest

from ergo_runtime import InputError, Options, Runtime
from ergo_runtime.compaction import compact, context_use, switch_branch
from ergo_runtime.errors import ProviderError
from ergo_runtime.testing import call

from .kit import write_agent
from .window_kit import Windowed, page, pages, seen


class Chat:
    def __init__(self, root, script, **settings):
        write_agent(root, "agent", tools="page, write")
        self.model, self.session = Windowed(script, 50_000, **settings), None
        self.runtime = Runtime(root, model=self.model, tools=[page])

    def say(self, prompt):
        result = self.runtime.run_sync("agent", prompt, session=self.session)
        self.session = result.session_id
        return result.seq

    def do(self, job, *arguments):
        return asyncio.run(job(self.runtime, self.session, *arguments))

    @property
    def context(self):
        return seen(self.model.requests[-1])


def test_compacting_on_request_frees_room_once(root):
    chat = Chat(root, [*pages(10), "Done.", "Yes."])
    chat.say("Fetch.")
    before, window = chat.do(context_use)
    event = chat.do(compact, "Keep the page numbers.")
    assert (event.tokens_before, window) == (before, 50_000)
    assert chat.do(context_use)[0] < before / 3
    assert seen(chat.model.summarised[0]).endswith("Keep the page numbers.")
    with pytest.raises(InputError, match="nothing to compact"):
        chat.do(compact)
    chat.say("All?")
    assert chat.context.startswith(event.summary) and "<page 0>" not in chat.context


def test_open_calls_are_not_compacted(root):
    chat = Chat(root, [*pages(3), call("write", path="a", content="b")])
    chat.say("Fetch.")
    with pytest.raises(InputError, match="still open"):
        chat.do(compact)


def test_j9_summaries_build_on_each_other_and_branches_stay_apart(root):
    chat = Chat(root, [*pages(10), "One.", *pages(10, 10), "Two.", "Three.", *pages(9), "4.", "5."])
    chat.say("First.")
    chat.do(compact)
    chat.say("Second.")
    fork = chat.do(compact).seq
    assert all(part in seen(chat.model.summarised[1]) for part in ("NOTES-1.", "<page 9>"))
    chat.say("A detour.")

    summary = chat.do(switch_branch, fork)
    left = seen(chat.model.summarised[2])
    assert "A detour." in left and "Three." in left and "Second." not in left
    chat.say("Back.")
    assert "NOTES-2." in chat.context and summary in chat.context and "NOTES-3." in summary
    assert "<page 10>" not in chat.context
    chat.do(compact)
    chat.say("Last.")
    assert "First." in chat.context and "detour" not in chat.context


def test_j7_a_failed_summary_moves_nothing(root):
    chat = Chat(root, ["One.", "Two.", "Three."], summaries=["", ""])
    first = chat.say("First.")
    chat.say("Second.")
    for job in ((switch_branch, first), (compact,)):
        with pytest.raises(ProviderError, match="no summary"):
            chat.do(*job)
    for wrong in (-1, 999):
        with pytest.raises(InputError, match="no entry"):
            chat.do(switch_branch, wrong)
    last = chat.say("Third.")
    assert chat.context == "First.\nOne.\nSecond.\nTwo.\nThird."
    assert chat.do(switch_branch, last) == "" and len(chat.model.summarised) == 2


def test_the_window_of_a_model_needs_no_key(root):
    pytest.importorskip("genai_prices")
    runtime = Runtime(root, env={})
    assert runtime.context_window("openai/gpt-4o") == 128_000
    assert runtime.context_window("openai/unheard-of") is runtime.context_window("no") is None
    elsewhere = Runtime(root, env={}, base_url="http://127.0.0.1:9/v1")
    assert elsewhere.context_window("openai/gpt-4o") is None
    given = Runtime(root, env={}, options=Options(context_window=5000))
    assert given.context_window("openai/gpt-4o") == 5000
