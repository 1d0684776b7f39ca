from ergo_runtime.testing import ScriptedModel


def script() -> ScriptedModel:
    return ScriptedModel(
        [
            '{"result": {"team": "billing", "urgent": false}}',
            '{"result": {"team": "ops", "urgent": true}}',  # no such team, so it is asked again
            '{"result": {"team": "engineering", "urgent": true}}',
            '{"result": null}',
        ]
    )
