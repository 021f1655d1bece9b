"""Predict how funny an edited news headline is, from 0 to 3."""

import os
from typing import TYPE_CHECKING

from funny_runtime.errors import FunnyError, InputError, ModelError, SensitiveTopicError
from funny_runtime.types import Comparison, Progress, Rating, RowCounts, Suggestion
from funny_runtime.version import __version__

# ONNX Runtime reads this variable at import, and this module is always imported before it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Comparison",
    "FunnyError",
    "InputError",
    "ModelError",
    "Progress",
    "Rating",
    "RowCounts",
    "Scorer",
    "SensitiveTopicError",
    "Suggestion",
    "__version__",
]

if TYPE_CHECKING:
    from funny_runtime.scorer import Scorer
else:

    def __getattr__(name: str) -> object:
        """Import `Scorer` and numpy lazily, so that a command can install signal handlers first."""
        if name != "Scorer":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from funny_runtime.scorer import Scorer

        return Scorer

    def __dir__() -> list[str]:
        """Include the lazily imported name, for `help` and tab completion."""
        return sorted({*globals(), *__all__})
