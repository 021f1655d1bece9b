"""The model that a family loads from a run directory."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from funny_runtime.tokenization.encoder import Encoding, InputEncoder
from funny_runtime.types import FloatArray


class Predictor(Protocol):
    """Scores tokenized rows."""

    def predict(self, rows: Sequence[Encoding], use_bf16: bool = False) -> FloatArray:
        """Return uncalibrated scores, optionally computed in bf16."""


class TrainedModel(NamedTuple):
    """The encoder that tokenizes an edit, and the predictor that scores the tokens."""

    input_encoder: InputEncoder
    predictor: Predictor
