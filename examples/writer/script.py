from ergo_runtime.testing import ScriptedModel


def script() -> ScriptedModel:
    return ScriptedModel(
        {
            "writer": [
                "Exciting news: our API is evolving!",
                "API v1 closes on 1 June. Before then, change /v1/ to /v2/ in your URLs.",
            ],
            "judge": [
                '{"accepted": false, "objections": ["Give the date.", "Say what to change."]}',
                '{"accepted": true, "objections": []}',
            ],
        }
    )
