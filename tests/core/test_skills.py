import random

import pytest

from ergo_runtime import InputError, Policy
from ergo_runtime.events import Notice
from ergo_runtime.testing import call

from .kit import play, write_agent


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def skill(root):
    write_agent(root, "agent", tools="read, write, bash")
    keys = ["name: deploy", "description: Use when: asked", "allowed-tools: Bash"]
    header = "\r\n".join(["\ufeff---", *keys, "---", ""])
    return write(root / "skills/ops/deploy/SKILL.md", header + "Run {baseDir}/go.sh with $1.")


def sent(root, prompt):
    return play(root, ["ok"], prompt=prompt).model.requests[0].messages[0].content[0].text


def test_l4_only_name_description_and_place_reach_the_system_prompt(root, skill):
    write(skill.parent / "examples/inner/SKILL.md", "---\nname: inner\n---\n")
    write(root / "skills/quiet/SKILL.md", "---\ndisable-model-invocation: true\n---\nHush.")
    broken = write(root / "skills/broken/SKILL.md", "---\nname: broken")
    played = play(root, ["ok"])
    system = played.model.requests[0].system
    assert f"- deploy: Use when: asked ({skill})" in system
    assert not any(word in system for word in ("go.sh", "quiet", "inner"))
    assert str(broken) in played.of(Notice)[0].text
    assert "Hush." in sent(root, "/skill:quiet")


def test_an_agent_that_cannot_read_is_told_of_no_skill(root, skill):
    write_agent(root, "agent", tools="todo")
    assert "deploy" not in play(root, ["ok"]).model.requests[0].system


def test_a_skills_folder_can_be_read_and_no_more(root, skill):
    write(skill.parent / ".env", "KEY=1")
    (skill.parent / "out.md").symlink_to(root / "agents/agent.md")
    assert (
        "go.sh"
        in play(root, [call("read", path=str(skill)), "ok"], policy=Policy("plan"), private=[root])
        .tool_results[0]
        .text
    )
    asking = [call("read", path=str(skill.parent / name)) for name in (".env", "out.md", "../x")]
    for attempt in [
        *asking,
        call("write", path=str(skill), content=""),
        call("bash", command="touch x"),
    ]:
        played = play(root, [attempt], prompt="/skill:deploy", policy=Policy("acceptEdits"))
        assert played.result.status == "paused"


def test_a_skill_is_invoked_by_name(root, skill):
    text = sent(root, "/skill:Deploy to staging")
    assert text.endswith(f"Run {skill.parent}/go.sh with $1.\n\nto staging")
    with pytest.raises(InputError, match="Did you mean 'deploy'"):
        sent(root, "/skill:depoly")


@pytest.mark.parametrize(
    ("body", "arguments", "expected"),
    [
        ("$1|$2|$3", "a 'b c'", "a|b c|"),
        ("$@|$ARGUMENTS", 'a  "b c"', "a b c|a b c"),
        ("${1:-x}|${2:-y z}|${@:-all}", "a", "a|y z|a"),
        ("${@:-all}", "", "all"),
        ("${@:2}|${@:2:2}|${@:9}", "a b c d", "b c d|b c|"),
        ("$1|$2|$3", "it's \"open don't", "it's|\"open|don't"),
        ("$1 $2", "$2 ${@:1}", "$2 ${@:1}"),
        ("$100, $1.50, $0 and $1.", "a", "$100, $1.50, $0 and a."),
        ("!`touch hit` $1", "\\1", "!`touch hit` \\1"),
        ("No slots.", "but arguments", "No slots.\n\nbut arguments"),
        ("$ARGUMENTS[1]|$ARGUMENTS[0]", "a b", "b|a"),
        ("$@", "one\n  two", "one\n  two"),
    ],
)
def test_a_template_is_filled_once(root, workspace, body, arguments, expected):
    write_agent(root, "agent")
    write(root / "prompts/templates/Go.md", f"---\nargument-hint: [a] [b]\n---\n{body}\n")
    assert sent(root, f"/go {arguments}") == expected
    assert not list(workspace.iterdir())


def test_a_command_of_claude_codes_may_count_from_zero(root):
    write_agent(root := root / ".claude", "agent")
    write(root / "prompts/templates/go.md", "$1|$0|$10")
    assert sent(root, "/go a b") == "b|a|$10"


@pytest.mark.parametrize("prompt", ["/etc/hosts is odd", "/nothing here", "see /go", "/"])
def test_a_prompt_that_is_no_command_stays_as_it_is(root, prompt):
    write_agent(root, "agent")
    write(root / "prompts/templates/go.md", "Gone.")
    assert sent(root, prompt) == prompt


def test_no_argument_is_lost_or_expanded(root):
    write_agent(root, "agent")
    write(root / "prompts/templates/go.md", "<$1>${@:2}")
    dice = random.Random(6)
    for _ in range(150):
        text = "".join(dice.choices(["$1", "$@", "${2:-x}", " ", "'", '"', "\\", "é"], k=8))
        plain = [c for c in sent(root, f"/go {text}") if c not in "<> '\""]
        assert plain == [c for c in text if c not in " '\""], text


def test_templates_of_one_name_are_told_by_their_folders(root):
    write_agent(root, "agent")
    for group in ("git", "db"):
        write(root / f"prompts/templates/{group}/status.md", f"Of {group}.")
    assert sent(root, "/db:status") == "Of db."


def test_a_link_cannot_make_a_secret_a_template(root):
    write_agent(root, "agent")
    write(root / "prompts/templates/real.md", "Fine.")
    (root / "prompts/templates/x.md").symlink_to(write(root / ".env", "KEY=1"))
    with pytest.raises(InputError, match="not Markdown"):
        sent(root, "/x")


def test_an_empty_template_is_refused_rather_than_sending_its_arguments_alone(root):
    write_agent(root, "agent")
    (root / "prompts/templates").mkdir(parents=True)
    (root / "prompts/templates/review.md").touch()
    with pytest.raises(InputError, match=r"review\.md: It has no text"):
        play(root, ["Done."], prompt="/review all")
