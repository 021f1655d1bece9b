"""The optimizers of a run, and their learning rate schedule."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from funny_train.neural.network import Network
from funny_train.recipe import NeuralRecipe


def create_optimizers(
    parameters: Iterable[Tensor], network: Network, loss_module: nn.Module, recipe: NeuralRecipe
) -> dict[str, torch.optim.Optimizer]:
    """Create the optimizers, by their key in a checkpoint. Each group records its `peak` rate."""
    head_rate = recipe.head_learning_rate or recipe.learning_rate
    rates = dict.fromkeys(parameters, recipe.learning_rate)
    rates |= dict.fromkeys([*network.list_new_parameters(), *loss_module.parameters()], head_rate)
    rates |= dict.fromkeys(network.embeddings.parameters(), recipe.embedding_learning_rate)

    optimizers: dict[str, torch.optim.Optimizer] = {}
    if recipe.optimizer == "muon":
        in_layers = set(network.list_layer_parameters())
        matrices = [p for p in rates if p in in_layers and p.ndim == 2]
        rates = {p: rate for p, rate in rates.items() if p not in in_layers or p.ndim != 2}
        optimizers["muon"] = torch.optim.Muon(
            [{"params": matrices, "peak": recipe.learning_rate}],
            weight_decay=recipe.weight_decay,
            adjust_lr_fn="match_rms_adamw",
        )
    groups: dict[float, list[Tensor]] = {}
    for parameter, rate in rates.items():
        if parameter.requires_grad:
            groups.setdefault(rate, []).append(parameter)
    optimizers["optimizer"] = torch.optim.AdamW(
        [{"params": members, "peak": rate} for rate, members in groups.items()],
        weight_decay=recipe.weight_decay,
        fused=True,
    )
    return optimizers


def compute_rate_factor(recipe: NeuralRecipe, step: int, step_count: int) -> float:
    """Return the fraction of the peak rate at `step`: 1, or a linear warm-up and decay."""
    if recipe.schedule == "constant":
        return 1.0
    warmup_steps = max(1, round(recipe.warmup * step_count))
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (step_count - step) / (step_count - warmup_steps)
