"""A server that drops the oldest messages of a long prompt, and says nothing."""

import json

import pytest

from ergo_runtime.compaction.summary import SYSTEM
from ergo_runtime.events import Notice

from .kit import play, write_agent
from .model_server import CHAT, whole
from .services import Site
from .window_kit import page

TASK = "Fetch every page, in order."
WINDOW = 4096


class Ollama(Site):
    def __init__(self, sizes, lists_models=True):
        super().__init__()
        self.sizes, self.lists_models, self.cuts = sizes, lists_models, 0

    def answer(self, seen):
        if seen.path == "/api/ps":
            loaded = {"models": [{"name": "m:latest", "context_length": WINDOW}]}
            return whole(200, loaded) if self.lists_models else whole(404)
        system, *messages = seen.body["messages"]
        kept = list(messages)
        while (tokens := len(json.dumps([system, kept])) // 4) > WINDOW and kept[1:]:
            del kept[0]
        if kept != messages or tokens > WINDOW:
            self.cuts += 1
            said = CHAT.text("A guess.")
        elif system["content"].startswith(SYSTEM[:30]):
            said = CHAT.text("Pages were fetched.")
        elif self.sizes:
            arguments = json.dumps({"number": len(self.sizes), "size": self.sizes.pop()})
            said = CHAT.call("page", arguments, id=f"c{len(self.sizes)}")
        else:
            said = CHAT.text("Done.")
        usage = {"prompt_tokens": min(tokens, WINDOW), "completion_tokens": 10}
        return CHAT.reply(*said, {"usage": usage})


def run(root, server, prompt=TASK):
    write_agent(root, "agent", tools="page")
    with server:
        place = {"model": "ollama/m", "base_url": server.url, "env": {}}
        return play(root, [], prompt=prompt, tools=[page], **place)


def test_s19_ollama_is_asked_for_its_window_so_nothing_is_cut(root):
    played = run(root, server := Ollama([2000] * 30))
    assert (played.result.text, server.cuts) == ("Done.", 0)
    assert sum("window of 4,096 tokens" in notice.text for notice in played.of(Notice)) == 1


@pytest.mark.parametrize("lists_models", [True, False])
def test_s19_an_answer_to_a_cut_prompt_is_dropped_and_asked_for_again(root, lists_models):
    result = run(root, server := Ollama([40_000], lists_models)).result
    assert result.text == "Done." and server.cuts


def test_s19_a_prompt_that_can_never_fit_fails_the_run(root):
    result = run(root, Ollama([]), "plain words here " * 4000).result
    assert (result.status, result.error_code) == ("failed", "context-overflow")
    assert "OLLAMA_CONTEXT_LENGTH" in result.error and "guess" not in result.text
