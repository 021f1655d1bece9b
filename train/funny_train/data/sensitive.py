"""Reads the model-labelled sensitive labels, which refer to their headlines by hash."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.text.normalization import normalize_text
from funny_train.data.dataset import compute_digest

LABELS_FILENAME = "sensitive-labels.csv"

_REFERENCE_LENGTH = 10


class SensitiveLabels(NamedTuple):
    """1 for each sensitive edit and 0 for each other. `held_out` is for evaluation only."""

    train: dict[Edit, float]
    held_out: dict[Edit, float]


def compute_headline_reference(headline: str) -> str:
    """Return the hash by which the labels file refers to a normalized headline."""
    return compute_digest([headline])[:_REFERENCE_LENGTH]


def load_sensitive_labels(directory: Path, headlines: Iterable[str]) -> SensitiveLabels:
    """Read the labels file in `directory`, resolving its references among `headlines`.

    Raises:
        InputError: The file is missing or malformed, or refers to a headline that is not given.
    """
    path = directory / LABELS_FILENAME
    if not path.is_file():
        raise InputError(f"{path} does not exist; copy it from teachers/ in a clone of the project")
    by_reference = {compute_headline_reference(h): h for h in map(normalize_text, headlines)}
    splits: dict[str, dict[Edit, float]] = {"train": {}, "held_out": {}}
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file)
        try:
            for row in reader:
                if (text := by_reference.get(row["headline"])) is None:
                    raise LookupError(f"the {row['source']} headlines; run `funny-train data`")
                start, end = int(row["start"]), int(row["end"])
                edit = Edit(text[:start], text[start:end], normalize_text(row["edit"]), text[end:])
                if not edit.replaced or not edit.replacement:
                    raise ValueError
                splits[row["split"]][edit] = {"0": 0.0, "1": 1.0}[row["sensitive"]]
        except (KeyError, ValueError, TypeError, AttributeError, csv.Error):
            raise InputError(
                f"{path}, line {reader.line_num}: expected UTF-8 columns source, headline, start, "
                "end, edit, sensitive (0 or 1) and split (train or held_out)"
            ) from None
        except LookupError as error:
            raise InputError(f"{path}, line {reader.line_num} needs {error}") from None
    if not splits["train"]:
        raise InputError(f"{path} has no row whose split is train")
    return SensitiveLabels(**splits)
