from ergo_runtime.testing import ScriptedModel, call


def script() -> ScriptedModel:
    fix = {"oldText": "total = int(", "newText": "total += int("}
    return ScriptedModel(
        [
            call("run_tests"),
            call("read", path="durations.py"),
            call("edit", path="durations.py", edits=[fix]),
            call("run_tests"),
            "Each part of a duration replaced the total. It now adds to it.",
        ]
    )
