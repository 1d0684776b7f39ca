import random
import re

from pathspec import GitIgnoreSpec

from ergo_runtime.permissions.glob_regex import glob_regex

PIECES = ["a", "b", "*", "*", "?", "[ab]", "[]a]", "\\*", "/", "/", "/**/", "/**/", "(", "."]


def test_it_matches_what_pathspec_matches():
    chance, matches = random.Random(1), 0
    for _ in range(1500):
        body = re.sub("/+", "/", "".join(chance.choices(PIECES, k=chance.randint(1, 8))))
        line = chance.choice(["", "/", "**/"]) + body.strip("/") + chance.choice(["", "/**", "/"])
        theirs, ours = GitIgnoreSpec.from_lines([line]), glob_regex(line)
        for _ in range(20):
            names = (chance.choices("aaabb*(", k=chance.randint(1, 4)) for _ in range(6))
            path = "/".join([*map("".join, names)][: chance.randint(1, 6)])
            matches += (found := bool(ours and re.search(ours, path)))
            assert found == bool(theirs.match_file(path)), (line, path)
    assert matches > 2000


def test_many_wildcards_do_not_multiply():
    assert not re.search(glob_regex("*a" * 40 + "b"), "a" * 255)
    assert not re.search(glob_regex("**/a/" * 40 + "b"), "a/" * 500 + "a")
    assert not re.search(glob_regex("/x/" + "**/*a*a/" * 20 + "b"), "x/" + "aaaaaa/" * 500 + "a")
