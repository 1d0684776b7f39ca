"""Each example as a user runs it, then with models that play it differently."""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from itertools import count, repeat
from pathlib import Path
from shutil import copytree

import pytest

from ergo_runtime import Budget, NoAgreement, RunFailed
from ergo_runtime.testing import ScriptedModel, call
from examples.common import Setup
from examples.undercover.game import Game
from examples.werewolf.game import deal

from .models import calls, says

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples"
SEEDS = range(12)
PRINTS = {
    "minimal": ["Order 7: shipped on Monday, due on Thursday."],
    "suite": ['scout: durations.py:5:UNITS = {"h": 3600', "It knows hours, minutes and seconds"],
    "triage": ["#101: queue for billing\n#102: page engineering\n#103: close"],
    "accounts": [
        "credit=0, notes=['Outage of 3 hours.'], emails=[])\nApplied: give_credit {'dollars': 30}",
        'outage."}\nIn the end: ',
        "credit=30, notes=['Outage of 3 hours.'], emails=[])",
    ],
    "writer": ["Objection: Give the date.", "Accepted in round 2: API v1 closes"],
    "engineer": [
        "run_tests] Some tests fail.",
        "run_tests] All tests pass.",
        "Checked: the tests pass.",
    ],
    "paper": ["read] Made-up data.", "editor: Most", "Checked: it cites misses.txt, timings.txt."],
    "debate.graph": ["opposer: Tests find", "The motion is carried: 8 for, 7 against."],
    "debate.hosted": ["opposer: Tests find", "The motion is carried: 8 for, 7 against."],
    "werewolf": ["was killed in the night.", "is banished.", "Roles: Ash (", " win"],
    "undercover.procedure": ["Ash: ", "Fir: ", "Votes: Ash > ", "and the rest '", " win"],
    "undercover.hosted": ["Fir: ", "Ash: ", "Votes: Ash > ", "and the rest '", " win"],
}
UNDERCOVER = pytest.mark.parametrize("name", ["undercover.procedure", "undercover.hosted"])


def launch(ergo, name, *flags, code=0):
    env = {**ergo.env, "PYTHONPATH": str(REPOSITORY), "TMPDIR": str(ergo.home)}
    command = [sys.executable, "-B", "-m", f"examples.{name}", *flags]
    done = subprocess.run(command, cwd=ergo.cwd, env=env, capture_output=True, text=True)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
    assert not [*ergo.cwd.iterdir(), *ergo.home.iterdir()]
    return done


@pytest.fixture
def play(tmp_path, capsys):
    """Runs an example in this process. Gives what it printed, and what the model was sent."""

    def play(name, replies=None, *, seed=0, files=None):
        module = import_module(f"examples.{name}" + ("" if "." in name else ".__main__"))
        model = module.script() if replies is None else ScriptedModel(replies)
        if files:
            copytree(EXAMPLES / files, tmp_path, dirs_exist_ok=True)
        settings = {"model": model, "base_url": None, "cwd": tmp_path, "budget": Budget(turns=200)}
        asyncio.run(module.main(Setup(settings, "The task.", seed)))
        return capsys.readouterr().out, model.requests

    return play


def everything_in(request):
    return repr((request.system, request.tools, request.messages, request.output_schema))


def names_on(request):
    return request.output_schema and request.output_schema["properties"]["name"]["enum"]


def test_every_example_is_listed_and_tested():
    runnable = [path for path in EXAMPLES.glob("*/*.py") if "launch(main" in path.read_text()]
    names = {f"{path.parent.name}.{path.stem}".removesuffix(".__main__") for path in runnable}
    listed = re.findall(r"^\| \[`(.*?)`", (EXAMPLES / "README.md").read_text(), re.MULTILINE)
    assert names == set(PRINTS) == set(listed)


@pytest.mark.parametrize("name", PRINTS)
def test_it_runs_with_no_key_and_leaves_nothing(ergo, name):
    done = launch(ergo, name)
    assert re.search(".*".join(map(re.escape, PRINTS[name])), done.stdout, re.DOTALL), done.stdout
    assert done.stderr == ""


def test_the_flags_reach_a_real_server_and_its_words_stay_text(ergo, model):
    model.will(calls("find_order", order_id=8), says("Soon.\x1b[2J"))
    flags = ("--model", "openai-chat/m", "--base-url", model.url, "--prompt", "And 8?")
    assert launch(ergo, "minimal", *flags).stdout == "Soon.\ufffd[2J\n"
    assert "And 8?" in model.requests[0].raw.decode() and model.last_text() == "being packed"
    assert "run out" in launch(ergo, "werewolf", *flags[:4], code=1).stderr
    assert "--model" in launch(ergo, "minimal", *flags[2:], code=2).stderr


def test_the_roots_pass_check(ergo):
    for agents in EXAMPLES.glob("*/agents"):
        assert ergo("check", agents.parent).stdout.endswith(": no faults.\n")


def test_credit_past_the_allowance_is_left_for_a_human(play):
    credits = [call("give_credit", dollars=dollars) for dollars in (500, -5, 40, 20)]
    printed, _ = play("accounts", [credits, "Proposed."])
    assert re.findall("Applied.*", printed) == ["Applied: give_credit {'dollars': 40}"]
    assert printed.count("Left for a human") == 3 and "credit=40" in printed


def test_a_writer_that_repeats_itself_has_no_success(play):
    replies = {"writer": repeat("No."), "judge": repeat('{"accepted": false, "objections": ["?"]}')}
    with pytest.raises(NoAgreement, match="Stalemate"):
        play("writer", replies)


def test_the_engineer_can_neither_change_the_tests_nor_claim_success(play):
    cheat = call("edit", path="tests.txt", edits=[{"oldText": "5400", "newText": "1800"}])
    with pytest.raises(RunFailed, match="still fail"):
        play("engineer", [cheat, "All tests pass."], files="sample")


def test_each_stage_of_the_paper_gets_the_one_before_and_citations_are_checked(play):
    stages = ["FOUND", "PLANNED", "DRAFTED", "REVIEWED", "See [timings.txt]."]
    _, requests = play("paper", stages, files="paper/notes")
    for before, request in zip(["The task.", *stages[:-1]], requests, strict=True):
        assert before in request.messages[0].text
    with pytest.raises(RunFailed, match=r"don't exist: other\.txt"):
        play("paper", [*stages[:-1], "See [other.txt]."])


def test_the_marks_decide_a_debate_once_both_sides_have_spoken(play):
    marks = {"proposer": {"argument": 5, "rebuttal": 1}, "opposer": {"argument": 3, "rebuttal": 4}}
    replies = {"proposer": ["P1", "P2"], "opposer": ["O1", "O2"], "judge": [json.dumps(marks)]}
    printed, requests = play("debate.graph", replies)
    assert printed.endswith("The motion falls: 6 for, 7 against.\n")
    heard = [" ".join(re.findall(r"\b[PO]\d", request.messages[0].text)) for request in requests]
    assert heard == ["", "", "P1 O1", "P1 O1", "P1 O1 P2 O2"]
    with pytest.raises(RunFailed, match="without hearing: opposer, proposer"):
        play("debate.hosted", [json.dumps(marks)])


def test_no_werewolf_players_request_holds_anothers_secret(play):
    for seed in SEEDS:
        roles, (_, requests) = deal(seed), play("werewolf", seed=seed)
        pack = [seat for seat, role in roles.items() if role == "werewolf"]
        assert len({(r.agent, r.system, len(r.tools), len(r.messages)) for r in requests}) == 1
        for request in requests:
            task = request.messages[0].text
            seat = re.match(r"You are (\w+)", task)[1]
            assert f"Your role: {roles[seat]}." in task
            rest = task.replace(f"Your role: {roles[seat]}.", "", 1)
            if seat in pack:
                rest = rest.replace(f"The werewolves are {' and '.join(pack)}.", "")
            if roles[seat] == "seer":  # one role a night
                rest, seen = re.subn(r"\w+ is a (werewolf|villager)\.", "", rest)
                assert seen <= task.count("was killed") + 1
            assert not re.search("wol[fv]|seer|villager", rest), task
            private = re.findall(r'"to": (\[.*?\])', task)
            assert all(json.loads(to) in ([seat], pack * (seat in pack)) for to in private)
            assert seat in pack or not re.search("Let us kill|pack", task)
            if "Vote to banish" in task:  # the ballot singles nobody out
                gone = re.findall(r"(\w+) (?:was killed|is banished)", task)
                assert set(names_on(request)) == {*roles} - {seat, *gone}


@pytest.mark.parametrize("hunted, winner", [("werewolf", "village"), ("villager", "werewolves")])
def test_the_votes_decide_werewolf(play, hunted, winner):
    def reply(request):
        names = sorted(names_on(request) or (), key=lambda name: deal(seed)[name] != hunted)
        return json.dumps({"name": names[0]}) if names else "The game is over, and I have won."

    for seed in range(3):
        printed, _ = play("werewolf", repeat(reply), seed=seed)
        assert printed.splitlines()[-1].startswith(f"The {winner} win")


@UNDERCOVER
def test_no_request_holds_a_word_but_its_players_own(play, name):
    outcomes = Counter()
    for seed in SEEDS:
        game, (printed, requests) = Game(seed), play(name, seed=seed)
        for request in requests:
            seat = re.match(r"You are (\w+)", request.messages[0].text)
            own = [game.odd if seat[1] == game.undercover else game.common] if seat else []
            assert re.findall(f"{game.odd}|{game.common}", everything_in(request)) == own
            assert not seat or "undercover" not in request.messages[0].text
        caught = f"{game.undercover} is out." in printed
        assert printed.endswith("The civilians win.\n" if caught else "The undercover wins.\n")
        outcomes[caught] += 1
    assert len(outcomes) == 2


def test_a_blurted_word_is_struck_out_and_endless_ties_end(play):
    game, turns = Game(0), count()

    def reply(request):
        task = request.messages[0].text
        if not names_on(request):
            return task.split("'")[1].upper()
        return json.dumps({"name": game.alive[(next(turns) + 1) % 5]})

    printed, requests = play("undercover.procedure", repeat(reply))
    assert printed.count("Nobody is out.") == 5 and printed.endswith("The undercover wins.\n")
    assert not re.search(f"{game.odd}|{game.common}".upper(), "".join(map(everything_in, requests)))


def test_the_host_can_neither_skip_a_turn_nor_name_the_winner(play, capsys):
    twice = [call("hear", player="Ash")] * 2
    replies = {"host": [call("hold_vote"), twice, "The civilians win."], "player": ["A clue."]}
    with pytest.raises(RunFailed, match="before the game was decided"):
        play("undercover.hosted", replies)
    printed = capsys.readouterr().out
    assert "There can be no vote now." in printed and "It is not the turn of Ash." in printed
