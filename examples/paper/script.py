from ergo_runtime.testing import ScriptedModel, call

GAIN = "A warm cache cut the median build from 12 minutes to 5 [timings.txt]."
LIMIT = "6 of 40 builds missed the cache, and took 13 minutes [misses.txt]."


def script() -> ScriptedModel:
    return ScriptedModel(
        {
            "researcher": [
                call("ls"),
                [call("read", path="timings.txt"), call("read", path="misses.txt")],
                f"{GAIN}\n{LIMIT}",
            ],
            "outliner": ["Claim: the cache helps. Sections: result, limits."],
            "author": [f"Every build is faster. {GAIN}"],
            "referee": ["Not every build is faster. Report the misses."],
            "editor": [f"Most builds are faster. {GAIN} But {LIMIT}"],
        }
    )
