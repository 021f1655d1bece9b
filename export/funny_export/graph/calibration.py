"""Collects the activation statistics that determine the int8 scales."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from funny_export.graph.builder import to_numpy
from funny_export.graph.quantization import CalibrationStats
from funny_runtime.tokenization.encoder import Encoding
from funny_train.neural.hooks import capture_module_inputs
from funny_train.neural.network import Network, PaddedBatch

_BATCH_SIZE = 32
_SAMPLE_TOKEN_COUNT = 512


@torch.inference_mode()
def collect_calibration_stats(
    network: Network, modules: Sequence[Any], rows: Sequence[Encoding]
) -> dict[Any, CalibrationStats]:
    """Run `network` on `rows`, and return statistics of the input of each of `modules`."""
    token_count = sum(len(row.ids) for row in rows)
    # An odd stride avoids sampling the same token positions in every row.
    stride = token_count // _SAMPLE_TOKEN_COUNT | 1
    batch_stats: dict[Any, list[CalibrationStats]] = {module: [] for module in modules}

    def record_batch(module: Any, activations: torch.Tensor, inputs: PaddedBatch) -> None:
        x = activations[inputs.attention_mask > 0].float()
        stats = (x.amin(0), x.amax(0), x.sum(0), x[::stride].clone())
        batch_stats[module].append(CalibrationStats(*map(to_numpy, stats)))

    capture_module_inputs(
        network, modules, rows, record_batch, label="calibrating", batch_size=_BATCH_SIZE
    )
    return {module: _merge_batch_stats(batch_stats[module], token_count) for module in modules}


def _merge_batch_stats(batch_stats: list[CalibrationStats], token_count: int) -> CalibrationStats:
    """Merge statistics whose `mean` field holds a sum over the batch's tokens."""
    minima, maxima, sums, samples = zip(*batch_stats, strict=True)
    return CalibrationStats(
        np.min(minima, 0), np.max(maxima, 0), np.sum(sums, 0) / token_count, np.concatenate(samples)
    )
