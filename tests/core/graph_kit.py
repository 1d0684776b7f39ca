"""Running graphs and programs on a model that answers by a function of the task."""

import asyncio
import inspect
import itertools

from ergo_runtime import Profile, Runtime
from ergo_runtime.messages import text_of
from ergo_runtime.testing import ScriptedModel

WORKER = Profile(name="worker", instructions="Work.")


def task_of(request):
    return text_of(request.messages[0])


def answering(answer=lambda task: f"<{task}>"):
    async def step(request):
        turn = answer(task_of(request))
        return await turn if inspect.isawaitable(turn) else turn

    return ScriptedModel(itertools.repeat(step))


def tasks(model):
    return [task_of(request) for request in model.requests]


def finish(begin, model, agents=(WORKER,), **settings):
    async def main():
        async with Runtime(agents=agents, model=model, **settings) as runtime:
            return await begin(runtime)

    return asyncio.run(main())


def walk(procedure, model, prompt="go", **settings):
    return finish(lambda runtime: runtime.start(procedure, prompt), model, **settings)


def go_on(result, model, decisions=None, **settings):
    return finish(lambda runtime: runtime.resume(result.session_id, decisions), model, **settings)
