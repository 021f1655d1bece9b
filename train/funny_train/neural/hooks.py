"""Captures the inputs of a network's modules with forward hooks."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from funny_runtime.tokenization.encoder import Encoding
from funny_train.neural.network import Network, PaddedBatch, pad_batch
from funny_train.progress import create_progress_bar


def capture_module_inputs(
    network: Network,
    modules: Sequence[nn.Module],
    rows: Sequence[Encoding],
    record: Callable[[nn.Module, Tensor, PaddedBatch], None],
    *,
    label: str,
    batch_size: int,
) -> None:
    """Call `record` with each module, its input and the batch, for every batch of `rows`."""

    def forward_input(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        record(module, arguments[0], inputs)

    rows = sorted(rows, key=lambda row: len(row.ids))
    hooks = [module.register_forward_pre_hook(forward_input) for module in modules]
    with create_progress_bar(label, len(rows), "row") as bar:
        for start in range(0, len(rows), batch_size):
            inputs = pad_batch(rows[start : start + batch_size], network.device)
            network.compute_features(inputs)
            bar.update(len(inputs.roles))
    for hook in hooks:
        hook.remove()
