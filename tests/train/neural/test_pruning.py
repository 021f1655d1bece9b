import copy

import pytest
import torch

from funny_train.data.encoding import EncodedDataset
from funny_train.neural import pruning


@pytest.mark.parametrize("scale", [1.0, 1000.0])
def test_prune_feed_forward_compensates_for_duplicate_units(tiny_run, data, scale):
    """The second half of each layer's units repeats the first, with weights of any size."""
    network = copy.deepcopy(tiny_run.model.predictor).cpu()
    half = network.config.intermediate_size // 2
    with torch.no_grad():
        for layer in network.layers:
            up, down = layer.intermediate.dense, layer.output.dense
            up.weight[half:], up.bias[half:] = up.weight[:half], up.bias[:half]
            down.weight[:, half:] *= scale
    train, dev = (
        EncodedDataset.from_examples(rows, tiny_run.model.input_encoder).tokens
        for rows in (data.train, data.dev)
    )
    expected = network.predict(dev)
    truncated = copy.deepcopy(network)
    with torch.no_grad():
        for layer in truncated.layers:
            layer.output.dense.weight[:, half:] = 0

    pruning.prune_feed_forward(network, half, train)

    assert {layer.output.dense.in_features for layer in network.layers} == {half}
    error, truncation_error = (
        abs(each.predict(dev) - expected).max() for each in (network, truncated)
    )
    assert error < 0.1 * truncation_error
