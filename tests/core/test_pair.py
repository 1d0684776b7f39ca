import json
from dataclasses import dataclass

import pytest

from ergo_runtime import Budget, MemoryStore, NoAgreement, Pair, Profile, RunFailed, pair
from ergo_runtime.testing import ScriptedModel

from .graph_kit import finish, tasks, walk

WRITER, CRITIC = (Profile(name=name, instructions="Work.") for name in ("writer", "critic"))


@dataclass
class Slogan:
    words: str


def verdict(*objections):
    return json.dumps({"accepted": not objections, "objections": objections})


def paired(model, *output, **options):
    return finish(
        lambda it: pair(it, "Go", *output, writer=WRITER, critic=CRITIC, **options), model
    )


def test_a_typed_draft_is_revised_until_it_is_accepted():
    groundless = '{"accepted": false, "objections": []}'
    script = ['{"words": "a"}', groundless, verdict("Too short."), '{"words": "ab"}', verdict()]
    agreed = paired(model := ScriptedModel(script), Slogan)
    assert agreed.draft == Slogan("ab")
    assert [(r.draft.words, r.verdict.accepted) for r in agreed.history] == [("a", 0), ("ab", 1)]
    assert all(part in tasks(model)[3] for part in ("Go", '{"words":"a"}', "Too short."))


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (["a", verdict("1"), "b", verdict("2"), "a\n", verdict()], "stalemate"),
        (["a", verdict("Dull."), "b", verdict("dull", "x"), "c", verdict("DULL!")], "stalemate"),
        (["a", verdict("1"), "A", verdict("2"), "c", verdict("3")], "rounds"),
    ],
)
def test_circles_and_spent_rounds_are_failures_with_their_history(script, code):
    with pytest.raises(NoAgreement) as caught:
        paired(ScriptedModel(script), rounds=3)
    error = caught.value
    assert (error.code, error.result.status, len(error.history)) == (code, "failed", 3)


def test_a_critic_that_fails_accepts_nothing():
    with pytest.raises(RunFailed, match="critic did not finish"):
        paired(ScriptedModel(["a", "Fine.", "Fine.", "Fine."]))


def test_d4_a_budget_stops_a_pair_and_it_goes_on_from_there():
    both, store = Pair(WRITER, CRITIC), MemoryStore()
    model = ScriptedModel(["a", verdict("1"), "b", verdict()])
    stopped = walk(both, model, store=store, budget=Budget(turns=3))
    with pytest.raises(RunFailed, match="budget"):
        both.agreement(stopped)
    more = Budget(turns=4)
    result = finish(lambda it: it.resume(stopped.session_id, budget=more), model, store=store)
    assert (both.agreement(result).draft, len(model.requests)) == ("b", 4)
