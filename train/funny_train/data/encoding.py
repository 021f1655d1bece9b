"""Labelled examples with their encodings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import Encoding, InputEncoder
from funny_train.data.dataset import LabeledExample, get_edits


class EditTooLongError(InputError):
    """`edit` exceeds `max_tokens`. A caller that knows its file and line can add them."""

    edit: Edit

    @classmethod
    def from_edit(cls, edit: Edit, reason: str) -> Self:
        """Create the error, quoting the start of `edit`."""
        error = cls(f"{edit.marked[:80]!r}: {reason}")
        error.edit = edit
        return error


@dataclass(frozen=True)
class EncodedDataset:
    """Labelled examples, and the encoding of each."""

    rows: Sequence[LabeledExample]
    tokens: Sequence[Encoding]

    @classmethod
    def from_examples(cls, rows: Sequence[LabeledExample], encoder: InputEncoder) -> Self:
        """Tokenize `rows` with `encoder`."""
        return cls(rows, encode_edits(get_edits(rows), encoder))


def encode_edits(edits: Iterable[Edit], encoder: InputEncoder) -> list[Encoding]:
    """Tokenize every edit, or raise `EditTooLongError` for the first that is too long."""
    encodings = []
    for edit in edits:
        try:
            encodings.append(encoder.encode(edit))
        except InputError as error:
            raise EditTooLongError.from_edit(edit, str(error)) from None
    return encodings
