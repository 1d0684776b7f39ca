"""Keeping a conversation within its model's context window."""

from .asking import ask_model
from .messages import AssistantMessage
from .tree import Agent


async def reply_with_room(agent: Agent) -> AssistantMessage:
    return await ask_model(agent)
