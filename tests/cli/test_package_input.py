"""Bad input to `ergo package`: the error has a file, a cause and a fix, and nothing is written."""

import os

import pytest

from ergo_cli.packaging import archive, build, sources
from ergo_cli.packaging.build import build_package
from ergo_runtime import InputError

from ..core.kit import write_agent
from .test_package import write, write_skill


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def outside(root):
    return write(root.parent / "outside" / "SKILL.md", "---\nname: private\n---\nPrivate.")


def caller(root, delegates, **keys):
    return write_agent(root, "a", tools="subagent", delegates=delegates, **keys)


def role_violation(root):
    write_agent(root, "boss", role="main")
    return write_agent(root, "a", role="sub", tools="subagent", delegates="boss")


def linked_prompt(root):
    link(root / "prompt.md", outside(root))
    return write_agent(root, "a", system_prompt="prompt.md")


def clash_with_the_suite(root):
    caller(root, "scout, coding-agent", role="main")
    return write_agent(root, "scout")


def broken_under_a_wildcard(root):
    caller(root, '"*"')
    return write(root / "agents/b.md", "---\nname: b\n")


def linked_profile(root):
    caller(root, "private")
    return link(root / "agents/private.md", outside(root))


def delegate_called_none(root):
    write_agent(root, "none")
    return caller(root, '"*"')


def twin_skills(root):
    write_skill(root, "one", name="same")
    return write_skill(root, "two", name="same") / "SKILL.md"


def pipe_in_a_skill(root):
    os.mkfifo(path := write_skill(root, "s") / "pipe")
    return path


def secret_link(root):
    return link(root / "LICENSE", write(root / ".env", "KEY=1"))


# Each spoils a root, and returns the file that the error must name.
MAIN_FAULTS = [
    ("'ghost' is missing", lambda root: caller(root, "ghost")),
    ("Role violation", role_violation),
    ("Duplicate name", lambda root: write(root / "agents/z.md", "---\nname: A\n---\n")),
    ("can't be an agent's name", lambda root: write(root / "agents/a.md", "---\nname: ../a\n---")),
    ("frontmatter is broken", lambda root: write_agent(root, "a", tools="[read")),
    ("outside its root", lambda root: write_agent(root, "a", system_prompt="../outside.md")),
    ("outside its root", linked_prompt),
]
OTHER_FAULTS = [
    ("Duplicate name", clash_with_the_suite),
    ("Duplicate name", twin_skills),
    ("frontmatter is broken", broken_under_a_wildcard),
    ("frontmatter is broken", lambda root: write(root / "skills/s/SKILL.md", "---\nname: s")),
    ("not be the same", delegate_called_none),
    ("skill 'ghost' is missing", lambda root: write_agent(root, "a", skills="ghost")),
    ("template '../x' is missing", lambda root: write_agent(root, "a", templates="../x")),
    ("leaves its root", linked_profile),
    ("leaves its root", lambda root: link(root / "LICENSE", outside(root))),
    ("leaves its root", lambda root: link(root / "prompts/templates/t.md", outside(root))),
    (
        "leaves its root",
        lambda root: link(root / "prompts/templates", outside(root).parent) / "SKILL.md",
    ),
    ("leaves its root", lambda root: link(root / "skills/s", outside(root).parent)),
    ("leaves its root", lambda root: link(write_skill(root, "s") / "a.txt", outside(root))),
    ("leaves its root", lambda root: link(write_skill(root, "s") / "d", outside(root).parent)),
    ("secret file", lambda root: write(write_skill(root, "s") / ".env", "KEY=1")),
    ("secret file", lambda root: write(write_skill(root, "s") / "deep/server.pem", "KEY")),
    ("secret file", secret_link),
    ("folder above it", lambda root: link(write_skill(root, "s") / "loop", "..")),
    ("not a regular file", lambda root: link(root / "LICENSE", "gone")),
    ("not a regular file", pipe_in_a_skill),
    ("can't hold this name", lambda root: write(write_skill(root, "s") / "a*b", "")),
]


@pytest.fixture
def root(tmp_path):
    return write_agent(tmp_path / "root", "a").parents[1]


@pytest.mark.parametrize(("cause", "spoil"), MAIN_FAULTS)
def test_a_bad_root_exits_2(ergo, root, cause, spoil):
    path = spoil(root)
    done = ergo("package", "-agent", "a", "-root", root, "--archive", code=2)
    assert done.stderr.startswith(f"error: {path}:") and cause in done.stderr
    assert done.stdout == "" and os.listdir(ergo.cwd) == []


@pytest.mark.parametrize(("cause", "spoil"), MAIN_FAULTS + OTHER_FAULTS)
def test_a_fault_has_a_file_a_cause_and_a_next_step(tmp_path, root, cause, spoil):
    path = spoil(root)
    with pytest.raises(InputError) as raised:
        build_package("a", root, tmp_path / "dist/p", archive=True)
    assert raised.value.path == str(path) and cause in raised.value.cause and raised.value.fix
    assert not (tmp_path / "dist").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-agent", "scout", "-version", "1.0"], "not strict semver"),
        (["-agent", "scout", "--format", "zip"], "Use ergo or claude-plugin"),
        (["-agent", "scuot"], "Did you mean 'scout'?"),
        (["-agent", "scout", "-root", "nowhere"], "nowhere: There is no such folder"),
    ],
)
def test_a_bad_option_exits_2(ergo, arguments, message):
    assert message in ergo("package", *arguments, code=2).stderr
    assert os.listdir(ergo.cwd) == []


VERSIONS = ["", "v1.0.0", "01.0.0", "1.0.0-01", "1.0.0\n", "1\u0661.0.0", f"{2**53}.0.0"]
NAMES = ["", "Upper", "a b", "../x", "_x", ".x", "@scope", "http", "é", "x" * 215, "x\n"]


@pytest.mark.parametrize(
    ("option", "value"),
    [*(("version", v) for v in VERSIONS), *(("name", n) for n in NAMES), ("license", "a\nb")],
)
def test_what_npm_would_not_take_is_refused(tmp_path, root, option, value):
    with pytest.raises(InputError, match=r"semver|npm|licence"):
        build_package("a", root, tmp_path / "p", **{option: value})


def test_a_named_root_must_hold_the_entry(tmp_path, root):
    with pytest.raises(InputError, match="no agent 'scout'"):
        build_package("scout", root, tmp_path / "p")


@pytest.mark.parametrize("existing", ["scout", "scout-0.1.0.tgz"])
def test_an_existing_output_is_left_alone(ergo, existing):
    mine = write(ergo.cwd / "dist" / existing, "Mine.")
    done = ergo("package", "-agent", "scout", "--archive", code=2)
    assert f"dist/{existing}: The output already exists" in done.stderr
    assert os.listdir(mine.parent) == [existing] and mine.read_text() == "Mine."


def test_no_folder_remains_if_the_archive_fails(tmp_path, root, monkeypatch):
    def disk_full(files, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(archive, "write_archive", disk_full)
    with pytest.raises(OSError):
        build_package("a", root, tmp_path / "dist/p", archive=True)
    assert not (tmp_path / "dist").exists()


def test_no_archive_remains_if_the_folder_is_taken_meanwhile(tmp_path, root, monkeypatch):
    def racing(files, path, write_archive=archive.write_archive):
        write_archive(files, path)
        (tmp_path / "dist/p").mkdir()

    monkeypatch.setattr(archive, "write_archive", racing)
    with pytest.raises(InputError, match="already exists"):
        build_package("a", root, tmp_path / "dist/p", archive=True)
    assert list((tmp_path / "dist").rglob("*")) == [tmp_path / "dist/p"]


def test_a_build_that_fails_validation_is_not_published(tmp_path, root, monkeypatch):
    monkeypatch.setattr(build, "digest", lambda chunks: "sha256-wrong")
    with pytest.raises(InputError, match="would not be valid") as raised:
        build_package("a", root, tmp_path / "dist/p")
    assert raised.value.path == str(tmp_path / "dist/p/README.md")
    assert not (tmp_path / "dist").exists()


def test_a_huge_file_is_refused_unread(tmp_path, root):
    os.truncate(write(write_skill(root, "s") / "data.bin", ""), sources.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 256 MiB"):
        build_package("a", root, tmp_path / "p")


def test_a_link_inside_the_root_becomes_a_file(tmp_path, root):
    link(write_skill(root, "s") / "shared.txt", write(root / "shared.txt", "Shared."))
    copy = build_package("a", root, tmp_path / "p").path / "skills/s/shared.txt"
    assert copy.read_text() == "Shared." and not copy.is_symlink()


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [("d/" * 61 + "file", 0, "64 folders deep"), ("zeros", 64 << 20, "expand to over 64 MiB")],
    ids=["deep", "dense"],
)
def test_no_archive_is_built_that_an_install_would_refuse(ergo, root, name, size, cause):
    write_agent(root, "a", skills="s")
    write_skill(root, "s")
    os.truncate(write(root / "skills/s" / name, ""), size)
    assert cause in ergo("package", "-agent", "a", "-root", root, "--archive", code=2).stderr
    assert os.listdir(ergo.cwd) == []
