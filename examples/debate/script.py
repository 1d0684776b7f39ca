import json

from ergo_runtime import ToolCall
from ergo_runtime.testing import ScriptedModel, call

MOTION = "Every change should be reviewed before it is merged."
FOR = ["A second reader finds faults while they are cheap.", "A small change is read in minutes."]
AGAINST = ["Waiting for review makes changes bigger.", "Tests find those faults sooner."]
MARKS = {"proposer": {"argument": 4, "rebuttal": 4}, "opposer": {"argument": 4, "rebuttal": 3}}


def ask_both(proposer: str, opposer: str) -> ToolCall:
    tasks = {"proposer": proposer, "opposer": opposer}
    given = [{"agent": agent, "task": f"Motion: {MOTION} {task}"} for agent, task in tasks.items()]
    return call("subagent", tasks=given)


def script() -> ScriptedModel:
    return ScriptedModel(
        {
            "proposer": FOR,
            "opposer": AGAINST,
            "judge": [json.dumps(MARKS)],
            "moderator": [
                ask_both("Give your opening.", "Give your opening."),
                ask_both(f"Rebut: {AGAINST[0]}", f"Rebut: {FOR[0]}"),
                json.dumps(MARKS),
            ],
        }
    )
