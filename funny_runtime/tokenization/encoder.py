"""Converts an edit to the token ids and role ids that every model's graph reads."""

from array import array
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from funny_runtime.errors import InputError, ModelError
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.cache import BoundedCache
from funny_runtime.tokenization.huggingface import HuggingFaceTokenizer
from funny_runtime.tokenization.word_tokenizer import WordTokenizer
from funny_runtime.tokenization.wordpiece import WordPiece
from funny_runtime.types import IntArray


class Tokenizer(Protocol):
    """Converts text to token ids.

    If a text's ids are the concatenated ids of its space-separated words, the tokenizer may set
    the attribute `splits_at_spaces = True`. Its results are then cached per word.
    """

    unknown: int

    def __call__(self, text: str) -> list[int]:
        """Return the token ids of `text`."""


TOKENIZERS: dict[str, Callable[[dict[str, Any]], Tokenizer]] = {
    "huggingface": HuggingFaceTokenizer,
    "wordpiece": WordPiece,
    "wordtable": WordTokenizer,
}

# A token's role id is the sum of the flags that apply to it.
SECOND_SEGMENT = 1
IN_EDIT = 2
ROLE_COUNT = 4

# The four fields of an `Edit` are tokenized separately. A template's text parts concatenate them.
_BEFORE, _REPLACED, _REPLACEMENT, _AFTER = range(4)
TEXT_PARTS = {
    "edited": (_BEFORE, _REPLACEMENT, _AFTER),
    "original": (_BEFORE, _REPLACED, _AFTER),
    "edit": (_REPLACEMENT,),
    "replaced": (_REPLACED,),
}

# Ids are stored as packed int64, since joining bytes is much faster than converting lists.
_UINT64, _INT64_BYTES = "Q", 8
_MAX_CACHED_LAYOUTS = 4096


class Encoding(NamedTuple):
    """A row's token ids, the span of its edit, and the start of its second segment."""

    ids: list[int]
    edit_start: int
    edit_end: int
    second_start: int


class TokenLayout(NamedTuple):
    """The properties of a row that depend only on the token counts of its fields.

    `shape` is (row length, edit length), `roles` is packed, and `error` is set if it is too long.
    """

    edit_start: int
    edit_end: int
    second_start: int
    shape: tuple[int, int]
    roles: bytes
    error: str | None = None


class InputEncoder:
    """Encodes edits by a template, `parts`, which lists text parts by name and tokens by id.

    The second segment starts at the second text part. If the edit appears twice, the later
    occurrence gets the `IN_EDIT` role, since a causal model has the most context there.
    """

    def __init__(self, tokenize: Tokenizer, parts: Sequence[str | int], max_tokens: int) -> None:
        names = {part for part in parts if not (isinstance(part, int) and part >= 0)}
        if not names or not names.issubset(TEXT_PARTS):
            raise InputError(
                f"a template lists token ids and at least one of {', '.join(TEXT_PARTS)}; "
                f"got {list(parts)}"
            )
        self.tokenize = tokenize
        self.parts = list(parts)
        self.max_tokens = max_tokens
        self._unknown_id = _pack_integers([tokenize.unknown])
        self._word_cache: BoundedCache[str, bytes] | None = None
        if getattr(tokenize, "splits_at_spaces", False):
            self._word_cache = BoundedCache(self._pack_text)
        self._layout_cache = BoundedCache(self._compute_layout, _MAX_CACHED_LAYOUTS)

        # A row concatenates these segments: an index into `Edit`'s fields, or a packed token id.
        self._segments: list[int | bytes] = []
        for part in parts:
            self._segments += (
                TEXT_PARTS[part] if isinstance(part, str) else [_pack_integers([part])]
            )

    def encode(self, edit: Edit) -> Encoding:
        """Return the encoding of `edit`, or raise InputError if it exceeds `max_tokens`."""
        token_ids, layout = self.pack_row(edit)
        if layout.error:
            raise InputError(layout.error)
        ids = array(_UINT64, token_ids).tolist()
        return Encoding(ids, layout.edit_start, layout.edit_end, layout.second_start)

    def pack(self, edits: Sequence[Edit]) -> tuple[list[bytes], list[TokenLayout]]:
        """Return each edit's token ids as packed int64, and each edit's layout.

        It works column by column, so that most loops over rows run inside Python's builtins.
        """
        if not edits:
            return [], []
        fields = list(zip(*map(self._pack_fields, edits), strict=True))
        columns = [fields[s] if isinstance(s, int) else repeat(s) for s in self._segments]
        sizes = zip(*[map(len, field) for field in fields], strict=True)
        rows = list(map(b"".join, zip(*columns, strict=False)))
        return rows, list(map(self._layout_cache.__getitem__, sizes))

    def pack_row(self, edit: Edit) -> tuple[bytes, TokenLayout]:
        """Return what `pack` does for one edit, with less overhead."""
        fields = self._pack_fields(edit)
        row = b"".join([fields[s] if isinstance(s, int) else s for s in self._segments])
        return row, self._layout_cache[tuple(map(len, fields))]

    def _pack_fields(self, edit: Edit) -> tuple[bytes, ...]:
        """Tokenize the four fields. A replacement with no tokens gets the unknown token."""
        edit = edit.remove_decoration()
        if self._word_cache is None:
            before, old, new, after = map(self._pack_text, attach_leading_spaces(edit))
            return before, old, new or self._unknown_id, after
        get_ids = self._word_cache.__getitem__
        return (
            b"".join(map(get_ids, edit.before.split())),
            get_ids(edit.replaced),
            get_ids(edit.replacement) or self._unknown_id,
            b"".join(map(get_ids, edit.after.split())),
        )

    def _pack_text(self, text: str) -> bytes:
        return _pack_integers(self.tokenize(text))

    def _compute_layout(self, field_sizes: tuple[int, ...]) -> TokenLayout:
        length = edit_start = edit_end = 0
        text_starts = []
        for part in self.parts:
            if isinstance(part, int):
                length += 1
                continue
            text_starts.append(length)
            for field in TEXT_PARTS[part]:
                start, length = length, length + field_sizes[field] // _INT64_BYTES
                if field == _REPLACEMENT:
                    edit_start, edit_end = start, length
        shape = (length, edit_end - edit_start)
        if length > self.max_tokens:
            error = f"the text has {length} tokens; the model's limit is {self.max_tokens}"
            return TokenLayout(edit_start, edit_end, length, shape, b"", error)
        second_start = text_starts[1] if len(text_starts) > 1 else self.max_tokens
        roles = _pack_integers(_compute_roles(length, edit_start, edit_end, second_start))
        return TokenLayout(edit_start, edit_end, second_start, shape, roles)


def attach_leading_spaces(edit: Edit) -> Edit:
    """Move the space before each field into that field, as byte-pair tokenizers expect."""
    before, replaced, replacement, after = edit
    space = " " if before.endswith(" ") or not before else ""
    return Edit(" " + before.rstrip(), space + replaced, space + replacement, after)


def create_role_ids(rows: Sequence[Encoding], length: int) -> IntArray:
    """Return the role ids of `rows` as a [rows, length] array, padded with role 0."""
    padded = np.zeros((len(rows), length), dtype=np.int64)
    for index, (ids, edit_start, edit_end, second_start) in enumerate(rows):
        padded[index, : len(ids)] = _compute_roles(len(ids), edit_start, edit_end, second_start)
    return padded


def _compute_roles(length: int, edit_start: int, edit_end: int, second_start: int) -> list[int]:
    first_length = min(second_start, length)
    roles = [0] * first_length + [SECOND_SEGMENT] * (length - first_length)
    for position in range(edit_start, edit_end):
        roles[position] += IN_EDIT
    return roles


def _pack_integers(values: list[int]) -> bytes:
    try:  # Unsigned, since a graph would read a negative id as an index from the end.
        return array(_UINT64, values).tobytes()
    except (OverflowError, TypeError):
        raise ModelError(f"token ids must be non-negative integers, got {values!r:.40}") from None
