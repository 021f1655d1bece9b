"""What every neural family shares: its inputs, its head and batched prediction."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from funny_runtime import InputError
from funny_runtime.model.grades import GRADES
from funny_runtime.tokenization.encoder import IN_EDIT, Encoding, create_role_ids
from funny_runtime.types import FloatArray
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.data.dataset import LabeledExample, compute_mean_distribution
from funny_train.progress import create_progress_bar

WEIGHTS_FILENAME = "weights.safetensors"

_PREDICTION_BATCH_SIZE = 48


class PaddedBatch(NamedTuple):
    """A right-padded batch. Each tensor is [rows, tokens]."""

    input_ids: Tensor
    roles: Tensor
    attention_mask: Tensor

    def to(self, device: torch.device) -> "PaddedBatch":
        """Copy the batch to `device`."""
        return PaddedBatch._make(copy_to_device(tensor, device) for tensor in self)


class Head(nn.Module):
    """Maps features to a score: the mean of a distribution over the grades, or one number.

    The optional layers `fit` and `sensitive` give the logits of those outputs.
    """

    grades: Tensor

    def __init__(
        self, width: int, kind: str, with_fit: bool = False, with_sensitive: bool = False
    ) -> None:
        super().__init__()
        self.kind = kind
        self.linear = nn.Linear(width, len(GRADES) if kind == "grades" else 1)
        # How much higher FunLines' judges grade. It applies only to their rows, in training.
        self.offset = nn.Parameter(torch.zeros(self.linear.out_features))
        self.fit = nn.Linear(width, 1) if with_fit else None
        self.sensitive = nn.Linear(width, 1) if with_sensitive else None
        self.register_buffer("grades", torch.tensor(GRADES, dtype=torch.float32), persistent=False)

    @torch.no_grad()
    def initialize_bias(self, examples: Sequence[LabeledExample]) -> None:
        """Start as the best constant prediction for `examples`, with FunLines' offset."""

        def compute_bias(from_funlines: bool) -> Tensor:
            rows = [row for row in examples if row.from_funlines == from_funlines] or examples
            mean = compute_mean_distribution(rows)
            return self.grades.new_tensor(
                np.log(mean) if self.kind == "grades" else [mean @ GRADES]
            )

        self.linear.weight.mul_(0.1)
        self.linear.bias.copy_(compute_bias(False))
        self.offset.copy_(compute_bias(True) - self.linear.bias)

    def forward(self, features: Tensor, is_funlines: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the scores and the linear layer's outputs, which for `grades` are logits."""
        raw = self.linear(features)
        if is_funlines is not None:
            raw = raw + is_funlines[:, None] * self.offset
        if self.kind == "grades":
            return (raw.softmax(1) * self.grades).sum(1), raw
        return raw[:, 0].relu() if self.kind == "relu" else raw[:, 0], raw


class Network(nn.Module):
    """Scores tokenized rows. A family supplies `compute_features`, `head` and `embeddings`."""

    head: Head
    benefits_from_bf16 = False

    @property
    def embeddings(self) -> nn.Module:
        """The token embedding table, which has its own learning rate."""
        raise NotImplementedError

    def compute_features(self, inputs: PaddedBatch) -> Tensor:
        """Compute the head's input: [rows, width]."""
        raise NotImplementedError

    def encode(self, inputs: PaddedBatch) -> tuple[Tensor | None, Tensor]:
        """Return the last layer's token states, if the family has them, and the features."""
        return None, self.compute_features(inputs)

    def list_new_parameters(self) -> list[nn.Parameter]:
        """List the parameters that were not pretrained, which use the head's learning rate."""
        return list(self.head.parameters())

    def list_layer_parameters(self) -> list[nn.Parameter]:
        """List the parameters of the encoder layers, whose matrices Muon can optimize."""
        return []

    def forward(
        self, input_ids: Tensor, roles: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the scores and the head's raw outputs."""
        outputs: tuple[Tensor, Tensor] = self.head(
            self.compute_features(PaddedBatch(input_ids, roles, attention_mask))
        )
        return outputs

    def save(self, run_dir: Path) -> None:
        """Write every weight into `run_dir`."""
        # Copied, since safetensors rejects tensors that share memory, as tied embeddings do.
        weights = {
            name: t.to("cpu", copy=True).contiguous() for name, t in self.state_dict().items()
        }
        write_atomic(run_dir / WEIGHTS_FILENAME, safetensors.torch.save(weights))

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self.head.offset.device

    def autocast(self, use_bf16: bool = True) -> AbstractContextManager[object]:
        """Return a context that computes in bf16, if `use_bf16` and the hardware supports it."""
        enabled = use_bf16 and self.benefits_from_bf16 and supports_bf16(self.device)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled)

    @torch.no_grad()
    def predict(self, rows: Sequence[Encoding], use_bf16: bool = False) -> FloatArray:
        """Score `rows` in fp32, or if `use_bf16` in the precision of training."""
        self.eval()
        order = sorted(range(len(rows)), key=lambda index: len(rows[index].ids))
        scores = np.empty(len(rows))
        # cuDNN's LSTM would round fp32 to TF32.
        disable_cudnn = self.device.type == "cuda" and not use_bf16
        kernels = torch.backends.cudnn.flags(enabled=False) if disable_cudnn else nullcontext()
        # One autocast block for all batches, so that it casts each weight only once.
        with (
            create_progress_bar("scoring", len(rows), "row") as bar,
            self.autocast(use_bf16),
            kernels,
        ):
            for start in range(0, len(order), _PREDICTION_BATCH_SIZE):
                indices = order[start : start + _PREDICTION_BATCH_SIZE]
                features = self.compute_features(pad_batch([rows[i] for i in indices], self.device))
                with self.autocast(use_bf16=False):
                    scores[indices] = self.head(features.float())[0].cpu().numpy()
                bar.update(len(indices))
        return scores


def read_weights(run_dir: Path, filename: str = WEIGHTS_FILENAME) -> dict[str, Tensor]:
    """Read a safetensors file from `run_dir`."""
    try:
        return safetensors.torch.load_file(run_dir / filename)
    except safetensors.SafetensorError as error:
        raise InputError(f"the run in {run_dir} is corrupt: {error}") from None


def pad_batch(rows: Sequence[Encoding], device: torch.device | None = None) -> PaddedBatch:
    """Pad rows of any lengths into one batch."""
    lengths = np.array([len(row.ids) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, dtype=np.int64)
    ids[mask] = [token for row in rows for token in row.ids]
    arrays = (ids, create_role_ids(rows, mask.shape[1]), mask.astype(np.int64))
    return PaddedBatch(*(torch.as_tensor(array, device=device) for array in arrays))


def copy_to_device(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """Copy host data to `device` without waiting for the kernels queued there."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def pool_edit_states(states: Tensor, roles: Tensor) -> Tensor:
    """Average each row's states over the tokens of its replacement."""
    weights = (roles >= IN_EDIT).unsqueeze(2).to(states.dtype)
    return (states * weights).sum(1) / weights.sum(1)


def select_device() -> torch.device:
    """Return a CUDA GPU if there is one, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def supports_bf16(device: torch.device) -> bool:
    """Return whether `device` has hardware bf16. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
