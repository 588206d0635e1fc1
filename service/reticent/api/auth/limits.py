"""A rate limit for each caller."""

import time


class RateLimit:
    """A bucket that holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._size, self._per_second = per_minute, per_minute / 60
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, caller: str) -> float:
        """Count a request and return 0, or else return the seconds until one is allowed."""
        now = time.monotonic()
        left, then = self._buckets.get(caller, (self._size, now))
        left = min(left + (now - then) * self._per_second, self._size)
        if left < 1:
            return (1 - left) / self._per_second
        self._buckets[caller] = (left - 1, now)
        return 0
