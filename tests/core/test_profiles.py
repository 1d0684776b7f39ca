import random
from contextlib import suppress

import pytest
import yaml
from msgspec.structs import replace

from ergo_runtime import InputError
from ergo_runtime.resources.layout import find_layout
from ergo_runtime.resources.root import Root

from .kit import play, write_agent

CLEAN = (
    "---\nname: helper\ndescription: Helps.\nrole: sub\ntools: read, subagent\n---\nOne.\nTwo.\n"
)
DEFAULTS = ("read", "bash", "edit", "write", "grep", "find", "ls")


def load(root, text, name="helper"):
    (root / "agents" / f"{name}.md").write_bytes(text if isinstance(text, bytes) else text.encode())
    loaded = Root(root)
    if loaded.faults:
        raise loaded.faults[0]
    return loaded.profiles[0]


def header(lines):
    return f"---\n{lines}\n---\nBody.\n"


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN,
        CLEAN.replace("---\n", "---  \n"),
        CLEAN.replace("read, subagent", "[read, subagent]"),
        CLEAN.replace("read, subagent", "\n  - read\n  - subagent"),
        CLEAN.replace("read, subagent", "Read,SUBAGENT, read,"),
        CLEAN.replace("role: sub", "Role: Sub"),
        CLEAN.replace("role: sub\n", ""),
        CLEAN.replace("name: helper\n", ""),
    ],
)
def test_l4_a_file_as_people_save_it_gives_the_same_profile(root, variant):
    clean = load(root, CLEAN)
    assert replace(load(root, variant), source=clean.source) == clean


@pytest.mark.parametrize(
    "description",
    ["Use when: asked", "Examples:\nuser: hi\nContext: none", "*Really* good", "[a] [b]"],
)
def test_l4_prose_that_is_not_yaml_loads(root, description):
    profile = load(root, header(f"description: {description}\ntools: read"))
    assert (profile.description, profile.tools) == (description, ("read",))


@pytest.mark.parametrize(
    ("line", "tools"),
    [
        ("role: meta", DEFAULTS),
        ("tools: *", DEFAULTS),
        ('tools: "*, todo"', (*DEFAULTS, "todo")),
        ("tools:", ()),
        ("tools: []", ()),
        ("tools: None", ()),
        ("tools: read, web_search\noptional-tools: web_search", ("read",)),
    ],
)
def test_tool_lists(root, line, tools):
    assert load(root, header(line)).tools == tools


def test_scalars_are_strings_and_names_are_slugified(root):
    profile = load(root, header("name: Café Reviewer\ndescription: 1.10\nthinking-level: off"))
    assert (profile.name, profile.description) == ("cafe-reviewer", "1.10")
    assert profile.thinking_level == "off"


def test_what_is_odd_but_harmless_is_a_warning(root):
    profile = load(root, "---\ndelegate: x\ncontent: y\n---\n# First line\nMore.")
    assert profile.description == "First line"
    assert "Did you mean 'delegates'?" in profile.warnings[0]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("---\nname: a\nBody.", 1, "closing"),
        (header("name: a\ntools: [read, "), 3, "broken"),
        (header("tools: read\ntools: bash"), 3, "twice"),
        (header("description: a: b\ntools: read\nTools: bash"), 4, "twice"),
        (header("description: a\n tools: read"), 3, "indented"),
        (header("description: a\ntools:read"), 3, "space"),
        (header("name: a\ntool: read"), 3, "tool limits"),
        (header("role: meta\ntools: read all files"), 3, "not a tool's name"),
        (header("tools: [[read]]"), 2, "not a list"),
        (header("role: boss"), 2, "not a role"),
        (header("name: ../up"), 2, "can't be an agent's name"),
        (header("name: '!!'"), 2, "can't be an agent's name"),
        (header("a: &a [x]\ntools: *a"), 3, "aliases"),
        (header("tools: " + "[" * 5000), 2, "nest"),
        (header("a: " + "[" * 20 + "]" * 20), 2, "nests deeper"),
        (header("- read"), 1, "list of keys"),
        (header("system-prompt: ../outside.md"), 2, "outside its root"),
        (header("system-prompt: link.md"), 2, "outside its root"),
        (header("system-prompt: agents"), 2, "not a file"),
        (header("system-prompt: .env"), 2, "secret"),
        (b"---\nname: caf\xe9\n---\n", 2, "UTF-8"),
        (header("name: a") + "x" * 2**20, None, "1 MiB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_l4_a_broken_file_is_refused_with_path_line_and_cause(root, text, line, cause):
    (root.parent / "outside.md").write_text("outside")
    (root / "link.md").symlink_to(root.parent / "outside.md")
    (root / ".env").write_text("KEY=1")
    with pytest.raises(InputError, match=cause) as caught:
        load(root, text)
    assert (caught.value.path, caught.value.line) == (str(root / "agents/helper.md"), line)
    assert caught.value.fix


def test_folders_are_scanned_and_a_bad_file_hides_no_good_one(root):
    write_agent(root, "good")
    write_agent(root, "twin")
    write_agent(root, "bad", role="boss")
    (root / "agents/deep").mkdir()
    (root / "agents/deep/README.md").write_text("Not an agent.")
    (root / "agents/deep/Nested.MD").write_text(header("description: x"))
    (root / "agents/deep/other.md").write_text(header("name: Twin"))
    (root / "agents/deep/loop").symlink_to(root / "agents")
    loaded = Root(root)
    assert [profile.name for profile in loaded.profiles] == ["Nested", "good"]
    assert ["Duplicate" in fault.cause for fault in loaded.faults] == [False, True]


def test_slots_are_filled_once_and_none_reaches_the_model(root, workspace):
    (root / "harness.md").write_text(
        "{{TOOLS}}|{{PI_DOCS_PATH}}{{SKILLS}}|{{PROJECT_CONTEXT}}|{{CWD}}"
    )
    write_agent(root, "agent", "Keep {{CWD}}.", tools="todo", system_prompt="harness.md")
    system = play(root, ["ok"], context="{{TOOLS}}").model.requests[0].system
    assert system.startswith("- todo: ")
    assert system.endswith(f"||{{{{TOOLS}}}}|{workspace}\n\nKeep {{{{CWD}}}}.")


PIECES = [*"\"':#-[]{}*&!|>%@`\\,?\n\t ", ": ", "---", "é", "\u2028", "{{ x }}", "off", "word"]


def test_any_description_that_yaml_wrote_is_read_back(root):
    dice = random.Random(1)
    for _ in range(300):
        text = "a" + "".join(dice.choices(PIECES, k=dice.randint(0, 12))) + "z"
        written = yaml.safe_dump({"description": text, "tools": "ls"}, allow_unicode=True)
        assert load(root, header(written)).description == text


def test_damage_elsewhere_in_the_header_never_adds_a_tool(root):
    dice, loaded = random.Random(2), 0
    clean = load(root, CLEAN)
    for _ in range(1500):
        at = dice.randint(4, CLEAN.index("\ntools"))
        text = CLEAN[:at] + "".join(dice.choices(PIECES, k=dice.randint(1, 3))) + CLEAN[at:]
        try:
            profile = load(root, text)
        except InputError:
            continue
        loaded += 1
        if "\n---" not in text[: at + 10]:  # a fence there ends the header, by anyone's reading
            assert replace(clean, tools=profile.tools) == clean, text
    assert loaded > 300


def test_a_manifest_that_names_an_impossible_folder_is_no_crash(tmp_path):
    (tmp_path / "package.json").write_text('{"pi": {"skills": "' + "a" * 300 + '"}}')
    with suppress(InputError):  # an older Python's glob raises, and a newer one's finds nothing
        assert find_layout(tmp_path).skills == ()
