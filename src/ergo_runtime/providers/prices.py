"""What a request costs, in US dollars. None is unknown, which is not the same as free."""

from functools import cache
from math import isfinite
from threading import Timer
from types import ModuleType

from ..messages import Usage
from .config import Cost

_HEAD_START = 0.1


def free(usage: Usage) -> float:
    return 0.0


def stated(cost: Cost, usage: Usage) -> float | None:
    """By the rates in models.json. The highest tier that the input reaches prices all of it."""
    reached = [tier for tier in cost.tiers if _whole_input(usage) > tier.input_tokens_above]
    rates = max(reached, key=lambda tier: tier.input_tokens_above, default=cost)
    total = 0.0
    for kind in Usage.__struct_fields__:
        tokens, rate = getattr(usage, kind), getattr(rates, kind, None)
        if tokens:
            if rate is None or rate < 0:
                return None
            total += tokens * rate / 1e6
    return total if isfinite(total) else None


def listed(provider: str, model_id: str, usage: Usage) -> float | None:
    """By the list that genai-prices ships with."""
    prices = _genai_prices()
    if prices is None:
        return None
    try:
        tokens = prices.Usage(
            input_tokens=_whole_input(usage),
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        total = float(prices.calc_price(tokens, model_id, provider_id=provider).total_price)
    except (LookupError, ValueError):
        return None
    # It also gives zero for a model that it lists with no price.
    return total if total > 0 or model_id.endswith(":free") else None


def listed_window(provider: str, model_id: str) -> int | None:
    """The same list knows many models' context windows."""
    if (prices := _genai_prices()) is None:
        return None
    try:
        found = prices.calc_price(prices.Usage(), model_id, provider_id=provider)
    except (LookupError, ValueError):
        return None
    window: int | None = found.model.context_window
    return window


@cache
def load_list_soon() -> None:
    """Once the first request is on its way, so that the wait for the model hides the time."""
    timer = Timer(_HEAD_START, _genai_prices)
    timer.daemon = False  # compiled modules may abort if Python exits in mid-import
    timer.start()


def _whole_input(usage: Usage) -> int:
    return usage.input + usage.cache_read + usage.cache_write


@cache
def _genai_prices() -> ModuleType | None:
    from importlib import import_module

    try:
        return import_module("genai_prices")
    except ImportError:
        return None
