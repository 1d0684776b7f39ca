"""How often each caller, or each stranger's address, may ask."""

import math
import time

BURST_SECONDS = 5
_MOST_KEYS = 50_000


class Rates:
    """For each key, when its allowance will be whole again (the generic cell rate algorithm)."""

    def __init__(self, per_second: float) -> None:
        self._cost = 1 / per_second if per_second else 0
        self._whole_at: dict[str, float] = {}

    def take(self, key: str) -> int:
        """0 if the request may pass, or else the seconds to wait."""
        now = time.monotonic()
        whole_at = max(self._whole_at.get(key, now), now) + self._cost
        if (wait := whole_at - now - BURST_SECONDS) > 0:
            return math.ceil(wait)
        if len(self._whole_at) >= _MOST_KEYS:
            self._whole_at.clear()
        self._whole_at[key] = whole_at
        return 0
