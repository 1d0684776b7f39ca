from ergo_runtime.testing import ScriptedModel, call


def script() -> ScriptedModel:
    return ScriptedModel(
        [
            call("get_account"),
            [
                call("add_note", text="Outage of 3 hours."),
                call("give_credit", dollars=30),
                call("send_email", text="We are sorry for today's outage."),
                call("set_plan", plan="team"),  # it has that plan, so this is no proposal
            ],
            "I propose a credit of $30 and an apology, since the outage lasted over an hour.",
        ]
    )
