"""The training loop: seeded, resumable, and stopped early when dev RMSE stops improving."""

import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import swa_utils

from funny_runtime import FunnyError
from funny_runtime.metrics import compute_rmse
from funny_train.data.dataset import get_scores
from funny_train.data.encoding import EncodedDataset
from funny_train.filenames import CHECKPOINT_FILENAME
from funny_train.neural.batch import BatchSource, TrainingBatch
from funny_train.neural.checkpoint import load_checkpoint, save_checkpoint
from funny_train.neural.losses import TrainingLoss
from funny_train.neural.network import Network, select_device
from funny_train.neural.optimizer import compute_rate_factor, create_optimizers
from funny_train.neural.sampler import ExampleBatchSource
from funny_train.progress import create_progress_bar
from funny_train.recipe import NeuralRecipe

CHECKPOINT_SECONDS = 60.0

_CURVE_POINTS_PER_EPOCH = 10
_MAX_GRADIENT_NORM = 1.0

_log = logging.getLogger(__name__)

type StateDict = dict[str, Tensor]


def train_network(
    network: Network,
    recipe: NeuralRecipe,
    source: BatchSource | EncodedDataset,
    dev: EncodedDataset,
    run_dir: Path,
    loss_module: TrainingLoss | None = None,
) -> list[dict[str, float]]:
    """Train `network`, leave the best epoch's weights in it, and return the learning curve."""
    if isinstance(source, EncodedDataset):
        network.head.initialize_bias(source.rows)
        source = ExampleBatchSource(source, recipe)
    network.to(select_device())
    loss_module = (loss_module or TrainingLoss(recipe)).to(network.device)
    trainable = {name: p for name, p in network.named_parameters() if p.requires_grad}
    steps_per_epoch = source.steps_per_epoch
    step_count = steps_per_epoch * recipe.epochs

    checkpoint_path = run_dir / CHECKPOINT_FILENAME
    state: dict[str, Any] = {"step": 0, "curve": [], "errors": [], "best": None, "average": None}
    if is_resumed := checkpoint_path.exists():
        state = load_checkpoint(checkpoint_path, network.device)
        # Optimizer state is positional, and transformers may reorder an encoder's parameters
        # between releases, so use the checkpoint's order.
        trainable = {n: trainable[n] for n in state["weights"] if n in trainable} | trainable
    optimizers = create_optimizers(trainable.values(), network, loss_module, recipe)
    stateful: dict[str, Any] = {"objective": loss_module, **optimizers}
    if is_resumed:
        network.load_state_dict(state.pop("weights"), strict=False)
        for key, component in stateful.items():
            component.load_state_dict(state.pop(key, {}))
        _log.info("resuming at step %d of %d", state["step"], step_count)

    def copy_weights() -> StateDict:
        return _clone_tensors(trainable | dict(network.named_buffers()))

    network.train()
    saved_at = time.monotonic()
    batches = _iter_remaining_batches(source, recipe.epochs, state["step"])
    with create_progress_bar(recipe.name, step_count, "step", state["step"]) as bar:
        for step, batch in enumerate(batches, state["step"]):
            torch.manual_seed(recipe.seed + step)  # Dropout masks are the same after a resume.
            loss, squared_error = loss_module(network, batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trainable.values(), _MAX_GRADIENT_NORM)
            for optimizer in optimizers.values():
                for group in optimizer.param_groups:
                    group["lr"] = group["peak"] * compute_rate_factor(recipe, step, step_count)
                optimizer.step()
                optimizer.zero_grad()
            if recipe.averaging:
                decay = min(recipe.averaging, step / (step + 9))  # Discount the initial weights.
                state["average"] = _update_average(state["average"], copy_weights(), decay)
            bar.update()

            state["errors"].append(squared_error)
            is_epoch_end = (step + 1) % steps_per_epoch == 0
            if is_epoch_end or len(state["errors"]) * _CURVE_POINTS_PER_EPOCH >= steps_per_epoch:
                train_rmse = _compute_train_rmse(state["errors"], step)
                state["curve"].append({"epoch": (step + 1) / steps_per_epoch, "train": train_rmse})
                state["errors"] = []
            if is_epoch_end and recipe.epochs > 1:
                epochs_since_best = _evaluate_epoch(network, dev, state, copy_weights())
                bar.set_postfix(dev=f"{state['curve'][-1]['dev']:.4f}")
                if epochs_since_best >= recipe.patience:
                    break

            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                _compute_train_rmse([squared_error], step)  # Never save diverged weights.
                state["errors"] = list(map(float, state["errors"]))
                snapshot = {key: component.state_dict() for key, component in stateful.items()}
                progress = {"step": step + 1, "weights": copy_weights()}
                save_checkpoint(checkpoint_path, state | snapshot | progress)
                saved_at = time.monotonic()

    network.load_state_dict(state["best"] or state["average"] or {}, strict=False)
    return list(state["curve"])


def _iter_remaining_batches(
    source: BatchSource, epoch_count: int, step: int
) -> Iterator[TrainingBatch]:
    first_epoch, start = divmod(step, source.steps_per_epoch)
    for epoch in range(first_epoch, epoch_count):
        yield from source.iter_batches(epoch, start if epoch == first_epoch else 0)


def _compute_train_rmse(squared_errors: list[Tensor], step: int) -> float:
    """Return the root of the mean error, or raise `FunnyError` if it is not finite."""
    rmse = math.sqrt(sum(map(float, squared_errors)) / len(squared_errors))
    if not math.isfinite(rmse):
        raise FunnyError(f"training diverged by step {step}; lower the learning rate")
    return rmse


def _evaluate_epoch(
    network: Network, dev: EncodedDataset, state: dict[str, Any], weights: StateDict
) -> int:
    """Record dev RMSE and any new best weights in `state`; return the epochs since the best."""
    network.load_state_dict(state["average"] or weights, strict=False)
    dev_rmse = compute_rmse(network.predict(dev.tokens, use_bf16=True), get_scores(dev.rows))
    network.train().load_state_dict(weights, strict=False)
    state["curve"][-1]["dev"] = dev_rmse
    history = [point["dev"] for point in state["curve"] if "dev" in point]
    epochs_since_best = len(history) - 1 - history.index(min(history))
    if not epochs_since_best:
        state["best"] = _clone_tensors(state["average"] or weights)
    return epochs_since_best


def _update_average(average: StateDict | None, weights: StateDict, decay: float) -> StateDict:
    """Move the exponential moving average towards `weights`. Integer buffers are copied."""
    if average is None:
        return weights
    names = [name for name, tensor in weights.items() if tensor.is_floating_point()]
    update = swa_utils.get_ema_multi_avg_fn(decay)
    update([average[name] for name in names], [weights[name] for name in names], None)
    return weights | {name: average[name] for name in names}


def _clone_tensors(tensors: dict[str, Any]) -> StateDict:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}
