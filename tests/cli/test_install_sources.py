"""Sources: how they are named, fetched and refused."""

import base64
import gzip
import json
import random
import socket
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ergo_agent.lock import read_lock
from ergo_cli.installing.sources import fetched
from ergo_cli.installing.spec import parse_source
from ergo_cli.installing.survey import survey
from ergo_runtime.errors import ErgoError, InputError

from .install_kit import agent, commit, git, pins, tar, tree, user_lock

GOOD = ("package/agents/a.md", agent("a").encode(), {})


@pytest.fixture(autouse=True)
def scratch_home(ergo, monkeypatch):
    monkeypatch.setenv("HOME", str(ergo.home))
    monkeypatch.delenv("AGENT_CONFIG_DIR", raising=False)


def files_of(source):
    with fetched(str(source)) as folder:
        paths = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def link(name, to, kind=tarfile.SYMTYPE):
    return name, b"", {"type": kind, "linkname": to}


@pytest.mark.parametrize(
    ("text", "address", "ref", "shown"),
    [
        ("git:git@h.test:o/r.git", "git@h.test:o/r.git", None, None),
        ("git:git@h.test:o/r@feature/x", "git@h.test:o/r", "feature/x", None),
        ("git:ssh://git@h.test:22/o/r@v1", "ssh://git@h.test:22/o/r", "v1", None),
        ("git:https://h.test/@o/r", "https://h.test/@o/r", None, None),
        (
            "git:https://u:p@w@h.test/r@v1",
            "https://u:p@w@h.test/r",
            "v1",
            "git:https://h.test/r@v1",
        ),
        ("https://token@h.test/r", "https://token@h.test/r", None, "git:https://h.test/r"),
        ("git:h.test/o/r@v1", "https://h.test/o/r", "v1", "git:https://h.test/o/r@v1"),
        ("git:git://h.test/r", "git://h.test/r", None, None),
        ("GitHub:o/r.git@v1", "https://github.com/o/r.git", "v1", "github:o/r@v1"),
        ("npm:@s/n@>=1.2 <2", "@s/n", ">=1.2 <2", None),
    ],
)
def test_sources_are_read(text, address, ref, shown):
    spec = parse_source(text)
    assert (spec.address, spec.ref, str(spec)) == (address, ref, shown or text)


@pytest.mark.parametrize(
    "text",
    [
        *("-x", "git:--upload-pack=x", "git:/r@--all", "git:ssh://-oProxy/r", "git:ext::sh -c x"),
        *("git:/r@a:b", "github:o", "npm:-g", "npm:o/r", "npm:a@github:o/r", "npm:a@file:.."),
        *("npm:a@..", "npm:a.tgz", "npm:a@b.tgz", "npm:a@npm:b", "git:", ""),
    ],
)
def test_sources_that_could_be_options_or_programs_are_refused_by_name(text):
    with pytest.raises(InputError, match="The source '") as refusal:
        parse_source(text)
    assert text[-2:] in refusal.value.cause


def test_no_spelling_of_a_url_shows_its_password():
    chance = random.Random(3)
    for _ in range(3000):
        odd = "".join(chance.choices("@:/?#%a ", k=chance.randrange(3)))
        text = "".join(
            map(
                chance.choice,
                (
                    ("git:", "git:", "", "github:", "npm:", "gti:"),
                    ("https://", "ssh://", "HTTP://", "git+https://", ""),
                    ("me:", "me@work:", ":"),
                    (f"s{odd}SECRET@", f"SECRET{odd}s@"),
                    ("h.test/", "h.test:8/", "h.test:", "[::1]/"),
                    ("o/r", "o/r.git@v1", "r?token=SECRET", "r.zip"),
                ),
            )
        )
        try:
            spec = parse_source(text)
            shown = f"{spec} {spec!r} {spec.recorded(None)} {spec.identity}"
        except InputError as fault:
            shown = str(fault)
        assert "SECRET" not in shown, text


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ([("package/../../x", b"x", {})], "'package/../../x' has '..'"),
        ([("/tmp/x", b"x", {})], "'/tmp/x' is an absolute"),
        ([link("package/x", "/etc")], "'package/x' is a link that leaves"),
        ([link("package/x", "../..")], "'package/x' is a link that leaves"),
        ([link("up", "."), link("out", "up/..")], "'out' is a link that leaves"),
        ([link("d", ".."), ("d/x", b"x", {})], "'d' clashes"),
        ([link("x", "../input", tarfile.LNKTYPE)], "'x' is a link that leaves"),
        ([link("pipe", "", tarfile.FIFOTYPE)], "'pipe' is not a regular"),
    ],
)
def test_an_archive_that_reaches_out_is_refused_by_name(tmp_path, entries, problem):
    with pytest.raises(InputError, match=f"bad.tgz: Its entry {problem}"):
        files_of(tar(tmp_path / "bad.tgz", GOOD, *entries))


def test_a_huge_expansion_or_a_damaged_archive_is_refused(tmp_path):
    zeros = gzip.compress(bytes(1 << 20))
    for kind, problem in ((tarfile.REGTYPE, "'big' makes it expand"), (tarfile.XHDTYPE, "expands")):
        header = tarfile.TarInfo("big")
        header.size, header.type = 100 << 20, kind
        (tmp_path / "bomb.tgz").write_bytes(gzip.compress(header.tobuf()) + zeros * 100)
        with pytest.raises(InputError, match=problem):
            files_of(tmp_path / "bomb.tgz")
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big", bytes(65 << 20))
    with pytest.raises(InputError, match="'big' makes it expand"):
        files_of(tmp_path / "bomb.zip")
    whole = tar(tmp_path / "whole.tgz", GOOD).read_bytes()
    for content in (whole[:-6], whole[:60], b"", b"Text.", b"PK\3\4"):
        with pytest.raises(InputError, match="not a whole tar"):
            files_of(tree(tmp_path, {"cut.tgz": content}) / "cut.tgz")


def test_tar_tgz_and_zip_give_the_same_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("kit\\agents\\a.md", "kit/b.md", "__MACOSX/kit/agents/._a.md"):
            archive.writestr(name, GOOD[1])
    expected = {"agents/a.md": GOOD[1], "b.md": GOOD[1]}
    assert files_of(tmp_path / "a.zip") == expected
    assert files_of(tar(tmp_path / "a.tar", GOOD, link("package/b.md", "agents/a.md"))) == expected
    hard = link("package/b.md", GOOD[0], tarfile.LNKTYPE)
    assert files_of(tar(tmp_path / "a.tgz", GOOD, hard)) == expected


@pytest.mark.parametrize("name", ["agents/b.md", "agents/more", "skills", "package.json"])
def test_a_folders_link_that_leaves_it_is_refused(tmp_path, name):
    outside = tree(tmp_path / "outside", {"b.md": agent("b")})
    folder = tree(tmp_path / "kit", {"agents/a.md": agent("a")})
    (folder / name).symlink_to(outside / "b.md" if "." in name else outside)
    with pytest.raises(InputError, match=f"{name}: .* leaves"):
        survey(folder)


def test_a_ref_is_a_branch_a_tag_or_a_commit(ergo):
    repo = ergo.home / "o/r.git"
    first = commit(repo, {"a": "1"})
    git(repo, "tag", "-am", "One", "v1")
    git(repo, "branch", "old/one")
    commit(repo, {"a": "2"})
    tree(ergo.home, {".gitconfig": f'[url "file://{ergo.home}/"]\ninsteadOf = https://github.com/'})
    assert files_of("github:o/r") == {"a": b"2"}
    for ref in ("v1", "old/one", first, first[:8]):
        assert files_of(f"github:o/r@{ref}") == {"a": b"1"}
    for ref in ("nowhere", "abcdef12"):
        with pytest.raises(ErgoError, match=f"can't be fetched: .*{ref}"):
            files_of(f"git:{repo}@{ref}")


def test_nothing_of_a_repository_runs_and_its_bytes_are_its_own(ergo):
    repo, ran = ergo.home / "repo", ergo.home / "ran"
    other = commit(repo, {"a.md": "1\n", ".gitattributes": "*.md filter=x eol=crlf\n"})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{other},module")
    git(repo, "commit", "-qm", "Add a submodule")
    for hook in ("post-checkout", "reference-transaction"):
        (tree(ergo.home / "hooks", {hook: f"#!/bin/sh\ntouch {ran}\n"}) / hook).chmod(0o755)
    settings = f'[core]\nautocrlf=true\nhooksPath=~/hooks\n[filter "x"]\nsmudge=touch {ran}\n'
    tree(ergo.home, {".gitconfig": settings})
    files = files_of(f"git:{repo}")
    assert (files["a.md"], len(files), ran.exists()) == (b"1\n", 2, False)


def test_a_repository_that_reaches_out_or_explodes_is_refused(ergo):
    repo = ergo.home / "repo"
    commit(repo, {"a": "1"})
    blob = git(repo, "hash-object", "-w", "--stdin", input="../../x")

    def folder(mode, content, names):
        kind = "tree" if mode == "040000" else "blob"
        return git(repo, "mktree", input="".join(f"{mode} {kind} {content}\t{n}\n" for n in names))

    bomb = folder("100644", git(repo, "hash-object", "-w", "--stdin", input="x" * 9000), "abcdefgh")
    for _ in range(12):
        bomb = folder("040000", bomb, "abcdefgh")
    for top, problem in (
        (folder("120000", blob, ["out"]), "'out' is a link that leaves"),
        (folder("040000", folder("100644", blob, "x"), [".."]), "has '..'"),
        (bomb, "makes it expand"),
    ):
        git(repo, "update-ref", "HEAD", git(repo, "commit-tree", top, "-m", "Bad"))
        with pytest.raises(InputError, match=problem):
            files_of(f"git:{repo}")


class Guarded(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:SECRET').decode()}":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        return self.end_headers()

    def log_message(self, *_):
        pass


def test_b5_credentials_are_used_but_not_kept_and_keys_dont_reach_git(ergo, tmp_path):
    commit(repo := ergo.home / "repo", {"agents/a.md": agent("a")})
    git(repo, "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=repo)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://me:SECRET@127.0.0.1:{server.server_port}/.git"
        runs = [
            ergo("install", f"git:{url}/missing", "-y", code=1),
            ergo("install", f"git:{url}", "-y", "--name", "kit"),
        ]
        assert "SECRET" not in str([*((r.stdout, r.stderr) for r in runs), pins(user_lock(ergo))])
        (ergo.config / "ergo/packages").rename(tmp_path / "gone")
        assert "credential helper" in ergo("install", code=1).stderr
        helper = f"env > {tmp_path}/seen; echo username=me; echo password=SECRET; :"
        tree(ergo.home, {".gitconfig": f'[credential]\nhelper = "!{helper}"'})
        assert "Restored kit" in ergo("install", env={"OPENAI_API_KEY": "sk-model"}).stdout
        server.shutdown()
    assert "sk-model" not in (tmp_path / "seen").read_text()


@pytest.mark.parametrize(
    ("name", "pin"),
    [
        ("../x", {}),
        ("x", {"files": {"../../x": "h"}}),
        ("x", {"files": {"/etc/x": "h"}}),
        ("x", {"agents": {"a": "/etc/passwd"}}),
        ("x", {"skills": ["../SKILL.md"]}),
        ("x", {"path": ".."}),
        ("x", {"commit": "--upload-pack=x"}),
        ("x", {"files": None}),
    ],
)
def test_a_lock_from_a_clone_cant_lead_elsewhere(tmp_path, name, pin):
    text = json.dumps({"version": 1, "packages": {name: {"source": ".", "files": {}} | pin}})
    with pytest.raises(InputError, match=r"lock\.json: It is not a lock file"):
        read_lock(tree(tmp_path, {"lock.json": text}) / "lock.json")


@pytest.mark.parametrize(
    ("lock", "problem"),
    [
        ({"version": 2}, "Upgrade Ergo"),
        ({"packages": {"x": {"source": "git:ext::sh", "files": {}}}}, "names a program"),
        ({"packages": {"x": {"source": "npm:x", "version": "file:.", "files": {}}}}, "semver"),
    ],
)
def test_a_lock_that_cant_be_restored_is_left_alone(ergo, lock, problem):
    tree(ergo.cwd, {".pi/ergo.lock.json": (text := json.dumps({"version": 1} | lock))})
    assert problem in ergo("install", code=2).stderr
    assert (ergo.cwd / ".pi/ergo.lock.json").read_text() == text


def test_a_fetch_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr("ergo_cli.installing.programs.TIMEOUT", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    silent = socket.create_server(("127.0.0.1", 0))
    with silent, pytest.raises(ErgoError, match="didn't finish"):
        files_of(f"git:http://127.0.0.1:{silent.getsockname()[1]}/repository.git")
