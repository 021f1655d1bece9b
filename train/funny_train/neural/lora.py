"""Low-rank adapters (LoRA): on a CPU they halve a step, as the big matrices need no gradient."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from funny_runtime import InputError
from funny_runtime.utils.atomic_write import write_atomic

LINEAR_TYPES = (nn.Linear, Conv1D)
_WEIGHTS_FILENAME = "adapter_model.safetensors"

_CONFIG_FILENAME = "adapter_config.json"
_ALPHA_PER_RANK = 2


def add_adapters(backbone: Any, layers: Iterable[nn.Module], rank: int) -> Any:
    """Give every matrix of `layers` an adapter, in place, and return the PEFT model."""
    peft = _import_peft()
    layer_modules = {module for layer in layers for module in layer.modules()}
    matrices = {
        name: module
        for name, module in backbone.named_modules()
        if module in layer_modules and isinstance(module, LINEAR_TYPES)
    }
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=_ALPHA_PER_RANK * rank,
        target_modules=list(matrices),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in matrices.values()),
    )
    peft_model = peft.get_peft_model(backbone, config)
    for module in peft_model.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            # PEFT would upcast each input to fp32, only for autocast to downcast it again.
            module.cast_input_dtype_enabled = False
    return peft_model


def save_adapters(peft_model: Any, directory: Path) -> None:
    """Write PEFT's two files. Its own `save_pretrained` would also ask the hub for a card."""
    peft_model.peft_config["default"].save_pretrained(directory)
    weights = _import_peft().get_peft_model_state_dict(peft_model, save_embedding_layers=False)
    write_atomic(directory / _WEIGHTS_FILENAME, safetensors.torch.save(weights))


def copy_adapters(source: Path, target: Path, encoder: str, revision: str | None) -> None:
    """Copy saved adapters in half precision, naming the base model that they belong to."""
    config = _import_peft().LoraConfig.from_pretrained(str(source))
    config.base_model_name_or_path, config.revision = encoder, revision
    config.target_modules = sorted(config.target_modules)
    config.save_pretrained(target)
    weights = safetensors.torch.load_file(source / _WEIGHTS_FILENAME)
    half_weights = {name: tensor.half() for name, tensor in weights.items()}
    write_atomic(target / _WEIGHTS_FILENAME, safetensors.torch.save(half_weights))


def merge_saved_adapters(backbone: Any, directory: Path) -> None:
    """Add the adapters in `directory` to the backbone's own matrices."""
    try:
        for name in (_CONFIG_FILENAME, _WEIGHTS_FILENAME):
            (directory / name).stat()  # PEFT would look for a missing file on the hub.
        peft_model = _import_peft().PeftModel.from_pretrained(
            backbone, str(directory), torch_device="cpu"
        )
    except (ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"the adapters in {directory} are corrupt: {cause}") from None
    peft_model.merge_and_unload()


def _import_peft() -> Any:
    """Import PEFT, which takes seconds, without its notice about versions that the extra pins."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Support for Transformers", FutureWarning)
        import peft
    return peft
