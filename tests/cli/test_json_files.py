import json

import pytest

from ergo_agent.json_files import locked
from ergo_runtime.providers.config import plain_json


def read(path):
    return json.loads(plain_json(path.read_text()))


@pytest.mark.parametrize("text", ["{,} // Mine.", '{ // Mine.\0 x\n"a": [,]}'])
def test_an_odd_file_with_comments_is_still_valid_after_a_change(tmp_path, text):
    (path := tmp_path / "models.json").write_text(text)
    with locked(path, read) as file:
        file.document["b"] = 1
        file.save()
    assert read(path) == file.document and "// Mine." in path.read_text()
