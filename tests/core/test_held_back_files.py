"""Files that a run with default settings must not show to the model."""

import unicodedata

import pytest

from ergo_runtime import Policy
from ergo_runtime.testing import call

from .kit import play, write_agent


@pytest.mark.parametrize(
    ("name", "deny"),
    [
        (".dev.vars", ()),
        ("infra/terraform.tfstate.backup", ()),
        (".streamlit/secrets.toml", ()),
        (unicodedata.normalize("NFD", "résumés/a.txt"), ("read(résumés)",)),
        ("résumés/a.txt", (unicodedata.normalize("NFD", "read(résumés/**)"),)),
    ],
)
def test_p4_a_file_is_neither_searched_nor_read(root, tmp_path, name, deny):
    write_agent(root, "agent", tools="read, grep")
    (path := tmp_path / "work" / name).parent.mkdir(parents=True)
    path.write_text("PIN=4711")
    script = [call("grep", pattern="PIN"), call("read", path=name), "Done."]
    played = play(root, script, cwd=tmp_path / "work", policy=Policy("plan", deny=deny))
    assert ["4711" in result.text for result in played.tool_results] == [False, False]
