"""Compatibility with data stored by earlier releases."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def migrate_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """Rename release 0.1's LoRA parameters to PEFT's names in `state`, and return `state`."""
    for key in ("weights", "best", "average"):
        if state[key]:
            state[key] = {_rename_lora_parameter(name): value for name, value in state[key].items()}
    state.setdefault("objective", {})  # Release 0.1's loss had no parameters.
    return state


def get_manifest_sources(data: Mapping[str, Any]) -> list[str]:
    """Return the source keys in a manifest's `data` section. Release 0.1 stored only one."""
    return list(data["sources"]) if "sources" in data else [data["source"]]


def fill_missing_revision(
    stored_settings: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `stored_settings`, with the `revision` of `settings` if it has none of its own.

    Release 0.1 did not pin encoder revisions, so its recipes match any revision.
    """
    revision = {"revision": settings["revision"]} if settings.get("revision") else {}
    return {**revision, **stored_settings}


def get_legacy_glove_path() -> Path:
    """Return GloVe's path in gensim's cache, where releases up to 0.3 stored it. Only read it."""
    directory = Path(os.environ.get("GENSIM_DATA_DIR") or Path.home() / "gensim-data")
    return directory / "glove-wiki-gigaword-100" / "glove-wiki-gigaword-100.gz"


def resolve_student_fingerprint(stored_fingerprint: str | None, inputs_hash: str) -> str:
    """Return the fingerprint of a student whose data and headlines hash to `inputs_hash`.

    Before release 0.4 it was a hash of the labelled rows, which cannot be computed again. Such a
    run keeps it, and is identified by its recipe alone.
    """
    if stored_fingerprint and not stored_fingerprint.startswith("student-"):
        return stored_fingerprint
    return f"student-{inputs_hash}"


def _rename_lora_parameter(name: str) -> str:
    name = re.sub(r"\.down\.weight$", ".lora_A.default.weight", name)
    return re.sub(r"\.up\.weight$", ".lora_B.default.weight", name)
