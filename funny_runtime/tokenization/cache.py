"""Caches small results that many rows share, such as the token ids of a word."""

from collections.abc import Callable, Sized

DEFAULT_MAX_SIZE = 65_536
_MAX_KEY_LENGTH = 24


class BoundedCache[Key: Sized, Value](dict[Key, Value]):
    """A thread-safe dict that computes missing values, and is cleared when it reaches `max_size`.

    Unlike `functools.lru_cache` it stores no long key, so its size in bytes is bounded too.
    """

    def __init__(self, compute: Callable[[Key], Value], max_size: int = DEFAULT_MAX_SIZE) -> None:
        self._compute = compute
        self._max_size = max_size

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        if len(key) <= _MAX_KEY_LENGTH:
            if len(self) >= self._max_size:
                self.clear()
            self[key] = value
        return value
