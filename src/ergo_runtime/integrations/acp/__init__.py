"""The ACP client: other programs as agents. The SDK is imported only when one is started."""

from typing import TYPE_CHECKING

from ...errors import ProviderError

if TYPE_CHECKING:
    from ...engine.agent import Agent


async def take_turn(agent: "Agent") -> None:
    """Raises `ProviderError` if the agent fails, and `Paused` to wait for a human or a budget."""
    try:
        from .turn import Turn
    except ModuleNotFoundError as error:
        cause = f"An external agent needs the module '{error.name}'."
        raise ProviderError(cause, "Install agent-client-protocol, the extra 'acp'.") from None
    await Turn(agent).take()
