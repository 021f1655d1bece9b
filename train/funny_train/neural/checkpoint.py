"""Reads and writes the checkpoint of an unfinished run."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from funny_runtime import InputError
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.migrations import migrate_checkpoint


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Write `state` atomically."""
    buffer = io.BytesIO()  # Given a file, torch reports a full disk as a RuntimeError.
    torch.save(state, buffer)
    write_atomic(path, buffer.getvalue())


def load_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    """Read a checkpoint onto `device`, or raise `InputError` if it is corrupt."""
    try:
        return migrate_checkpoint(torch.load(path, map_location=device, weights_only=True))
    except (RuntimeError, EOFError, ValueError, LookupError, pickle.UnpicklingError):
        raise InputError(f"{path} is corrupt; delete it to restart the run") from None
