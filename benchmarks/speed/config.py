"""The models to time, their baselines and the size of each measurement."""

from typing import NamedTuple

RUNTIME = "funny-runtime"
OPTIMUM = "optimum at its best"
OPENVINO = "OpenVINO"
PREVIOUS_RELEASE = "previous release"
PREVIOUS_MODEL = "funny-runtime with the previous model"

BUNDLED_MODELS = ("default", "fast")
PAPER_BERT = "paper-bert"
WORD_MODELS = ("bilstm", "paper-bilstm", "ridge")
BRIEFLY_FITTED_MODELS = (PAPER_BERT, *WORD_MODELS)


class BenchmarkConfig(NamedTuple):
    """One model's baselines, and what each backend does in each of `round_count` rounds.

    A backend scores `latency_row_count` rows one at a time, then at least `min_row_count` rows in
    one call.
    """

    baselines: tuple[str, ...]
    round_count: int = 5
    min_row_count: int = 256
    latency_row_count: int = 50


CONFIGS = {
    "default": BenchmarkConfig((OPTIMUM, OPENVINO), round_count=11),
    "fast": BenchmarkConfig((OPTIMUM, OPENVINO), round_count=7),
    "large": BenchmarkConfig((OPTIMUM, OPENVINO), round_count=3, latency_row_count=10),
    "best": BenchmarkConfig((), round_count=3, min_row_count=96, latency_row_count=4),
    PAPER_BERT: BenchmarkConfig((OPTIMUM,), round_count=3, latency_row_count=15),
    **dict.fromkeys(WORD_MODELS, BenchmarkConfig(())),
}
