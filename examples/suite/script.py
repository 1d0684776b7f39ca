from ergo_runtime.testing import ScriptedModel, call


def script() -> ScriptedModel:
    return ScriptedModel(
        {
            "chief-agent": [
                call("subagent", agent="scout", task="Find the units that durations may have."),
                "It knows hours, minutes and seconds: see UNITS in durations.py.",
            ],
            "scout": [call("grep", pattern="^UNITS"), lambda request: request.messages[-1].text],
        }
    )
