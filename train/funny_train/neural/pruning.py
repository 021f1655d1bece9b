"""Prunes a BERT's feed-forward units with the least change to the layers' outputs.

This is Optimal Brain Surgeon, one unit at a time: drop the unit that is best predicted from the
others, and compensate for it by least squares.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import prune_linear_layer

from funny_runtime import InputError
from funny_runtime.tokenization.encoder import IN_EDIT, Encoding
from funny_train.neural.hooks import capture_module_inputs
from funny_train.neural.network import PaddedBatch

_BATCH_SIZE = 64
# A ridge penalty, as a fraction of the mean variance. It keeps a unit that is rarely active on
# the sample from getting a huge weight.
_DAMPING = 0.01
_EPSILON = 1e-12


class _ActivationStats(NamedTuple):
    """The moments of a layer's activations on the sample rows."""

    mean: Tensor
    covariance: Tensor


def prune_feed_forward(network: Any, width: int, sample: Sequence[Encoding]) -> None:
    """Leave `width` feed-forward units in each layer, chosen and refitted on the `sample` rows."""
    config = network.config
    if config.model_type != "bert" or width > config.intermediate_size:
        raise InputError(
            f"feed_forward={width} requires model_type 'bert' and at most its intermediate_size; "
            f"got {config.model_type!r} and {getattr(config, 'intermediate_size', None)}"
        )
    if width == config.intermediate_size:
        return
    with torch.no_grad():
        for layer, stats in zip(
            network.layers, _collect_activation_stats(network, sample), strict=True
        ):
            kept = _drop_units(layer.output.dense, stats, width)
            layer.intermediate.dense = prune_linear_layer(layer.intermediate.dense, kept, dim=0)
            layer.output.dense = prune_linear_layer(layer.output.dense, kept, dim=1)
    config.intermediate_size = width


def resize_feed_forward(network: Any, width: int) -> None:
    """Give a BERT's layers `width` feed-forward units. The caller then sets their weights."""
    config = network.config
    if config.model_type != "bert" or width == config.intermediate_size:
        return
    for layer in network.layers:
        layer.intermediate.dense = nn.Linear(config.hidden_size, width)
        layer.output.dense = nn.Linear(width, config.hidden_size)
    config.intermediate_size = width


def _collect_activation_stats(network: Any, sample: Sequence[Encoding]) -> list[_ActivationStats]:
    """Measure each layer's units, on the tokens at which its result is used."""
    projections = [layer.output.dense for layer in network.layers]
    sums = {
        projection: projection.weight.new_zeros([projection.in_features + 1] * 2)
        for projection in projections
    }

    def accumulate(projection: nn.Module, activations: Tensor, inputs: PaddedBatch) -> None:
        is_used = inputs.attention_mask > 0
        if projection is projections[-1] and network.recipe.pooling != "bilstm":
            is_used = inputs.roles >= IN_EDIT
            is_used[:, 0] = True
        # With a column of ones, one matmul also gives each unit's sum and the count.
        units = nn.functional.pad(activations[is_used], (0, 1), value=1)
        sums[projection] += units.T @ units

    network.eval()
    capture_module_inputs(
        network, projections, sample, accumulate, label="pruning", batch_size=_BATCH_SIZE
    )

    all_stats = []
    for total in sums.values():
        moments = total.double() / total[-1, -1]
        mean = moments[-1, :-1]
        all_stats.append(_ActivationStats(mean, moments[:-1, :-1] - mean.outer(mean)))
    return all_stats


def _drop_units(projection: Any, stats: _ActivationStats, width: int) -> torch.LongTensor:
    """Refit `projection` to use only `width` of its inputs, and return their indices."""
    mean, covariance = stats
    ridge = _DAMPING * covariance.diag().mean() + _EPSILON
    inverse = torch.linalg.inv(covariance + ridge * torch.eye(len(mean), device=mean.device))
    weight = projection.weight.double()
    is_kept = torch.ones_like(mean, dtype=torch.bool)
    for _ in range(len(mean) - width):
        added_errors = weight.square().sum(0) / inverse.diag()
        unit = int(added_errors.masked_fill(~is_kept, torch.inf).argmin())
        compensation = inverse[unit] / inverse[unit, unit]
        weight.addr_(weight[:, unit].clone(), compensation, alpha=-1)
        inverse.addr_(inverse[unit].clone(), compensation, alpha=-1)
        is_kept[unit] = False
    projection.bias += (projection.weight - weight) @ mean
    projection.weight.copy_(weight)
    return cast(torch.LongTensor, is_kept.nonzero()[:, 0])
