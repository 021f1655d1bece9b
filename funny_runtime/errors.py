"""The project's exception hierarchy."""

from numbers import Integral


class FunnyError(Exception):
    """The base class of every error that this package raises. The message is one line."""


class InputError(FunnyError, ValueError):
    """A headline, file, recipe or argument is invalid.

    Attributes:
        reason: The message without the index.
        index: The zero-based index of the invalid item, or None if the error is not about one item.
    """

    def __init__(self, reason: str = "", index: int | None = None) -> None:
        super().__init__(reason if index is None else f"item {index}: {reason}")
        self.reason = reason
        self.index = index


class SensitiveTopicError(InputError):
    """`suggest` rejected a headline because its topic is sensitive."""


class ModelError(FunnyError):
    """A model directory is missing, corrupt or too new, or needs an extra that is not installed."""


def validate_positive_int(name: str, value: object) -> int:
    """Return `value` as an int, or raise an InputError about the parameter `name`."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be an integer of at least 1, got {value!r}")
    return int(value)
