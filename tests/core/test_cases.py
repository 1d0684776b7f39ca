import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ergo_runtime import InputError, tool
from ergo_runtime.resources.document import read_documents
from ergo_runtime.testing import load_cases

from .case_kit import Shop

WORK = """
prompt: Go.
files: {a.txt: The launch is on Friday.}
decisions: [approve: write]
replies:
  lead:
    - {call: subagent, arguments: {agent: helper, task: Find it.}}
    - [{call: read, arguments: {path: a.txt}}, {call: write, arguments: {path: b/c, content: "no"}}]
    - All done.
  helper: [{call: read, arguments: {path: a.txt}}, Friday.]
"""


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path.resolve() / "shop")


@pytest.mark.parametrize(
    ("holds", "fails", "message"),
    [
        ("calls: [read, write]", "calls: [write, read, read]", "after those listed before it"),
        ("calls: [read, read]", "calls: []", "No call was expected"),
        ("calls: {tool: write, agent: LEAD}", "calls: {tool: write, agent: helper}", "lead called"),
        (
            "calls: {tool: write, arguments: {content: no, path: {matches: ^b/}}}",
            "calls: {tool: write, arguments: {content: false}}",
            '"content":"no"',
        ),
        (
            "calls: {tool: read, result: {contains: [launch, Friday], lacks: Monday}}",
            "calls: {tool: read, result: {lacks: Friday}}",
            "The launch is on Friday",
        ),
        ("never: bash", "never: {tool: read, agent: helper}", "never to be tried"),
        (
            "delegations: {agent: helper, by: lead, task: Find it., text: Friday.}",
            "delegations: [helper, helper]",
            'lead gave helper "Find it."',
        ),
        ("delegations: helper", "delegations: []", "No delegation was expected"),
        ("withheld: []", "withheld: write", "was withheld"),
        ("files: {b/c: no, d: null}", "files: {b/c: yes}", 'It is "no"'),
        ("files: {d: null}", "files: {a.txt: null}", "should not be there"),
        ("files: {b/c: no}", "files: {b: {lacks: x}}", "not a file"),
        ("status: Completed", "status: paused", "completed, not paused"),
        ("text: All done.", "text: done", 'It is "All done."'),
    ],
)
def test_each_expectation_can_hold_and_fail(shop, holds, fails, message):
    shop.passes(f"{WORK}expect:\n  {holds}")
    report = shop.fails(f"{WORK}expect:\n  {fails}")
    assert message in report and "a.ergo.yaml:11: " in report


def test_losing_a_tool_or_a_delegate_fails_a_case_that_never_mentions_it(shop):
    shop.passes(f"{WORK}expect: {{text: All done.}}")
    shop.lead(tools="write")
    assert "You have no tool 'read'" in shop.fails()
    shop.passes(f"{WORK}expect: {{calls: {{tool: read, error: {{contains: no tool}}}}}}")
    shop.lead(delegates="none")
    assert "helper" in shop.fails(f"{WORK}expect: {{text: All done.}}").partition("\n")[0]


def test_what_a_case_gives_must_be_used(shop):
    case = "prompt: Go.\nreplies: [One., Two.]\n"
    assert "never asked for: 1" in shop.fails(case + "expect: {text: One.}")
    case += "expect: {text: One., unused-replies: 1}\n"
    shop.passes(case)
    assert "Nobody was asked" in shop.fails(case + "decisions: [deny: bash]")
    assert "No question was asked" in shop.fails(case + "answers: [answer: 1]")


def test_a_delegate_with_no_reply_fails_the_case_whatever_is_expected(shop):
    assert "helper has no reply left" in shop.fails("""
        prompt: Go.
        replies: [{call: subagent, arguments: {agent: helper, task: T}}, Done.]
        expect: {calls: {tool: subagent, error: {contains: helper}}}
    """)


@pytest.mark.parametrize(
    ("given", "state"),
    [
        ("replies: [CALL]", "waiting"),
        ("replies: [CALL]\ndecisions: []", "waiting"),
        ("replies: [CALL, No.]\ndecisions: [{deny: refund, reason: Too late.}]", "denied"),
        ("replies: [CALL, No.]\npolicy: {deny: refund, mode: bypassPermissions}", "denied"),
        ("replies: [CALL, Later.]\npolicy: {mode: propose}", "proposed"),
    ],
)
def test_a_withheld_call_must_be_expected_as_what_it_is(shop, given, state):
    case = "prompt: Go.\n" + given.replace("CALL", "{call: refund, arguments: {order: 7}}")
    expect = "\nexpect: {withheld: {tool: refund, arguments: {order: 7}, state: %s}}"
    shop.passes(case + expect % state)
    shop.fails(case + expect % ("waiting" if state == "denied" else "denied"))
    assert "A call was withheld" in shop.fails(case + "\nexpect: {never: bash}")
    assert "No call like" in shop.fails(case + "\nexpect: {calls: refund, withheld: refund}")


def test_answers_and_typed_output(shop):
    case = """
        prompt: Go.
        output-schema: {type: object, required: [day]}
        answers: [{question: {contains: Which day}, answer: {day: %s}}]
        replies:
          - {call: questionnaire, arguments: {questions: [{id: day, prompt: "Which day?"}]}}
          - Not JSON.
          - output: {day: Friday, sure: true}
        expect:
          calls: {tool: questionnaire, result: {contains: Friday}}
          output: {sure: %s}
    """
    assert shop.passes(case % ("Friday", "true")).output == {"day": "Friday", "sure": True}
    assert "Expected the output" in shop.fails(case % ("Friday", "1"))
    assert "The question can't take this" in shop.fails(case % ("5", "true"))


def test_parallel_tasks_of_one_agent_each_get_their_own_replies(shop):
    case = """
        prompt: Go.
        files: {a: A, b: B}
        replies:
          lead:
            - call: subagent
              arguments: {tasks: [{agent: helper, task: First}, {agent: helper, task: Second}]}
            - Done.
          helper: %s
        expect:
          delegations:
            - {agent: helper, task: First, text: It is A.}
            - {agent: helper, task: Second, text: It is B.}
    """
    a, b = (f"{{call: read, arguments: {{path: {x}}}}}, It is {x.upper()}." for x in "ab")
    shop.passes(case % f"[{a}, {b}]")
    shop.passes(case % f"[{{task: Second, replies: [{b}]}}, {a}]")


def test_tools_see_only_the_scratch_place_which_is_then_gone(shop, tmp_path, monkeypatch):
    @tool(tier="read_only")
    def look() -> dict:
        """Look around."""
        Path("made.txt").write_text("here")
        return {"key": os.getenv("OPENAI_API_KEY"), "home": str(Path.home()), "x": os.getenv("X")}

    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-users-own")
    before = os.getcwd(), dict(os.environ)
    shop.tools = [look]
    shop.lead(tools="look, bash")
    shop.passes("""
        prompt: Go.
        env: {X: 1}
        policy: {allow: bash}
        replies: [call: look, {call: bash, arguments: {command: "echo $X $HOME $PWD"}}, Done.]
        expect:
          calls:
            - {tool: look, result: '{"key":null,"home":"<ergo:home>","x":"1"}'}
            - {tool: bash, result: "1 <ergo:home> <ergo:workspace>"}
          files: {made.txt: here}
    """)
    assert (os.getcwd(), dict(os.environ)) == before and not list(temporary.iterdir())


def test_a_stub_keeps_its_tools_tier_and_signature(shop):
    shop.lead(tools="refund, web_search")
    case = """
        prompt: Go.
        stubs: {refund: Pretended., web_search: A page.}
        decisions: [approve: refund]
        replies:
          - {call: web_search, arguments: {query: q}}
          - {call: refund, arguments: {order: %s}}
          - Done.
        expect: {calls: [{tool: web_search, result: A page.}, {tool: refund, result: Pretended.}]}
    """
    shop.passes(case % 7)
    assert "Invalid arguments" in shop.fails(case % "x")
    assert "under 'stubs'" in shop.fails(case.replace(", web_search: A page.", "") % 7)


GOOD = "prompt: Go.\nreplies: [Hi.]\nexpect: {text: Hi.}\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("prompt: Go.\nreplies: [Hi.]", 1, "expects nothing"),
        ("prompt: Go.\nexpect:", 2, "expects nothing"),
        ("prompt: Go.\nexpect: {files: {}, never: [], unused-replies: 0}", 2, "expects nothing"),
        ("prompt: Go.\nexpect:\n  text: {contains: ''}", 3, "any text"),
        ("prompt: Go.\nexpect:\n  text: {matches: '('}", 3, "regular expression"),
        ("prompt: Go.\nexpect:\n  calls:\n  - tool: a\n    reslt: b", 5, "Did you mean 'result'"),
        ("prompt: Go.\nexpect:\n  withheld: {tool: a, state: no}", 3, "denied, waiting"),
        ("prompt: Go.\nexpect:\n  files: {../x: null}", 3, "not a file in the workspace"),
        ("prompt: Go.\nreplies: []\nexpect:\n  never: bsah", 4, "Did you mean 'bash'"),
        (
            "prompt: Go.\nreplies: []\nexpect:\n  never: {tool: bash, arguments: {comand: rm}}",
            4,
            "Did you mean 'command'",
        ),
        ("prompt: Go.\nexpect: {text: Hi.}", 1, "no recording"),
        ("expect: {text: Hi.}", 1, "no 'prompt'"),
        (GOOD + "fiels: {}", 4, "Did you mean 'files'"),
        (GOOD + "prompt: Again.", 4, "given twice"),
        (GOOD + "agent: led", 4, "led"),
        (GOOD + "files: {../x: y}", 4, "not a file in the workspace"),
        (GOOD + "files: {/x: y}", 4, "not a file in the workspace"),
        (GOOD + "files: {a: x, a/b: y}", 4, "both a file and a folder"),
        (GOOD + "policy: {mode: yolo}", 4, "acceptEdits"),
        (GOOD + "policy: {deny: bsh}", 4, "names no tool"),
        (GOOD + "budget: {turns: 0}", 4, "above 0"),
        (GOOD + "output-schema: {type: 3}", 4, "not a JSON Schema"),
        (GOOD + "stubs: {read: x}", 4, "can't be stubbed"),
        (GOOD + "name: a: b", 4, "not valid YAML"),
        (GOOD + "name: !!python/name:os.system x", 4, "tags"),
        (GOOD + "env: " + "[" * 200, 4, "nested"),
        (GOOD + "---\n" + GOOD, 1, "Give each a 'name'"),
        (f"name: a\n{GOOD}---\nname: a\n{GOOD}", 6, "case on line 1"),
    ],
)
def test_a_bad_case_names_its_file_and_line(shop, text, line, message):
    with pytest.raises(InputError, match=message) as caught:
        shop.run(text)
    assert (caught.value.path, caught.value.line) == (str(shop.file), line)


def test_aliases_work_but_cannot_multiply_without_end(shop):
    shop.file.write_bytes(
        b"\xef\xbb\xbf- &a {name: a, prompt: Go., expect: {text: x}}\r\n- {<<: *a, name: b}\r\n"
    )
    assert [(case.name, case.prompt) for case in load_cases(shop.file)] == [
        ("a", "Go."),
        ("b", "Go."),
    ]
    with pytest.raises(InputError, match="values"):
        shop.case("- &n0 x\n" + "".join(f"- &n{n + 1} [*n{n}, *n{n}]\n" for n in range(40)))


def test_json_reads_as_itself_and_damaged_cases_only_raise_input_errors(shop):
    rng = random.Random(0)

    def value(depth):
        if depth and rng.random() < 0.5:
            items = [value(depth - 1) for _ in range(rng.randrange(3))]
            return rng.choice([items, {f"k{n}": item for n, item in enumerate(items)}])
        return rng.choice([None, True, 0, -1.5, 1e21, "no", "007", "null", "", "é: #\n"])

    for _ in range(100):
        shop.file.write_text(json.dumps(wanted := [value(3)]))
        assert read_documents(shop.file)[0].value() == wanted
    whole, refused = f"{WORK}expect: {{calls: [read], files: {{a: {{contains: b}}}}}}", 0
    for _ in range(400):
        at = rng.randrange(len(whole))
        piece = rng.choice([*"{}[]:,-*&\n\0 ", "null", "[]", "{}", ""])
        try:
            shop.case(whole[:at] + piece + whole[at + rng.randrange(12) :])
        except InputError:
            refused += 1
    assert 0 < refused < 400


def test_a_misnamed_case_is_not_passed_over(shop):
    shop.case(GOOD)
    (shop.file.parent / "data.yaml").write_text("prompt: only data")
    assert len(load_cases(shop.folder)) == 1
    (shop.file.parent / "b.yml").write_text(GOOD)
    with pytest.raises(InputError, match=r"Rename it b\.ergo\.yaml"):
        load_cases(shop.folder)


def test_the_scripted_model_loads_nothing_that_cases_need():
    code = (
        "import sys; from ergo_runtime.testing import ScriptedModel, call;"
        "print({'yaml', 'asyncio', 'ergo_runtime.runtime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
