"""Runs a teacher on rows, in torch or in the int8 runtime, and caches its labels."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from funny_runtime import InputError
from funny_runtime.inference.engine import Engine
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.grades import clip_to_grade_range
from funny_runtime.types import FloatArray
from funny_train.data.encoding import encode_edits
from funny_train.distill.rows import IdArray, RowEncoder, Rows, StringTable
from funny_train.distill.store import load_arrays, save_arrays
from funny_train.families.model import TrainedModel
from funny_train.families.transformer import Transformer
from funny_train.neural.network import copy_to_device, select_device
from funny_train.run.directory import apply_calibration

# The columns of a label matrix. NaN marks an output that the teacher lacks, or a rejected row.
SCORE, FIT, SENSITIVE, GRADES = 0, 1, 2, slice(3, 7)
# Standardized states are int8 with this scale, which covers five standard deviations.
STATE_SCALE = 0.04
# On a CPU, the rows that are labelled between two writes to the cache.
CPU_CHUNK_SIZE = 2048

_BATCH_SIZES = {"cpu": 48, "cuda": 2048}


class TeacherOutputs(NamedTuple):
    """Labels [rows, 7] and, if requested, the states of each word and the features of each row."""

    labels: FloatArray
    words: Tensor | None = None
    features: Tensor | None = None


class TeacherMember(NamedTuple):
    """One model of a teacher, with its weight. An exported model is already calibrated."""

    model: ModelDirectory | TrainedModel
    weight: float = 1.0
    calibration: Sequence[float] = (1.0, 0.0)


class Labeler:
    """Labels rows of `table` with the members and intercept that `load_members` returns.

    Labels are cached in `cache_dir` under `cache_key`. States take about 15 KB a row, so they are
    cached only on a CPU, where computing them takes longer than reading them.
    """

    def __init__(
        self,
        load_members: Callable[[], tuple[list[TeacherMember], float]],
        table: StringTable,
        cache_dir: Path | None = None,
        cache_key: Callable[[], str] = str,
    ) -> None:
        self._load_members, self._table = load_members, table
        self._cache_dir, self._get_cache_key = cache_dir, cache_key
        self._device = select_device()

    def label_rows(self, rows: Rows, with_states: bool = False) -> TeacherOutputs:
        """Return the teacher's outputs, running it only on chunks that are not cached."""
        size = CPU_CHUNK_SIZE if self._device.type == "cpu" else rows.row_count
        chunks = (rows.take(slice(i, i + size)) for i in range(0, rows.row_count, size))
        labels, *states = zip(*(self._label_chunk(c, with_states) for c in chunks), strict=True)
        joined = map(torch.cat, states) if with_states else ()
        return TeacherOutputs(np.concatenate(labels, dtype=np.float64), *joined)

    def _label_chunk(self, rows: Rows, with_states: bool) -> TeacherOutputs:
        if self._cache_dir is None:
            return self._run_members(rows, with_states)
        digest = self._table_digest.copy()
        for field in rows:
            digest.update(np.ascontiguousarray(field))
        path = self._cache_dir / f"{digest.hexdigest()[:32]}.npz"
        cached = load_arrays(path) if path.exists() else {}
        if ("words" if with_states else "labels") in cached:
            states = (
                torch.as_tensor(cached[k], device=self._device) for k in ("words", "features")
            )
            return TeacherOutputs(cached["labels"], *(states if with_states else ()))
        outputs = self._run_members(rows, with_states)
        stored = outputs if with_states and self._device.type == "cpu" else outputs[:1]
        save_arrays(path, dict(zip(outputs._fields, stored, strict=False)), compress=False)
        return outputs

    @cached_property
    def _table_digest(self) -> Any:
        return hashlib.sha256("\n".join([self._get_cache_key(), *self._table.strings]).encode())

    @cached_property
    def _runners(self) -> tuple[list["_MemberRunner"], float]:
        members, intercept = self._load_members()
        return [_MemberRunner(member, self._table) for member in members], intercept

    def _run_members(self, rows: Rows, with_states: bool) -> TeacherOutputs:
        runners, intercept = self._runners
        each_labels, *each_states = zip(*(r.run(rows, with_states) for r in runners), strict=True)
        stacked, weights = np.stack(each_labels), [runner.member.weight for runner in runners]
        masked = np.ma.masked_invalid(stacked)
        labels = np.ma.average(masked, axis=0, weights=weights).filled(np.nan)
        labels[:, SCORE] = clip_to_grade_range(np.dot(weights, stacked[..., SCORE]) + intercept)
        states = (torch.cat(parts, 1) for parts in each_states) if with_states else ()
        return TeacherOutputs(labels.astype(np.float16), *states)


# A batch's row indices, labels, token states [rows, tokens, width], word numbers and features.
type _BatchOutputs = tuple[IdArray, Tensor, Tensor | None, IdArray | None, Tensor | None]


class _MemberRunner:
    """Runs one member on rows, and averages its token states by word."""

    def __init__(self, member: TeacherMember, table: StringTable) -> None:
        self.member, self._table = member, table
        self._engines: dict[bool, Engine] = {}
        model = member.model
        encoder = model.load_encoder() if isinstance(model, ModelDirectory) else model.input_encoder
        self._row_encoder = RowEncoder(encoder, table)

    @torch.no_grad()
    def run(self, rows: Rows, with_states: bool) -> TeacherOutputs:
        model, device = self.member.model, select_device()
        lengths = self._row_encoder.count_tokens(rows)
        order = np.argsort(lengths, kind="stable")
        order = order[lengths[order] <= self._row_encoder.max_tokens]
        if isinstance(model, ModelDirectory):
            batches = self._run_engine(model, rows, order, with_states)
        elif isinstance(model.predictor, Transformer):
            batches = self._run_network(model.predictor, rows, order)
        else:
            encodings = encode_edits(self._table.decode_rows(rows.take(order)), model.input_encoder)
            scores = torch.from_numpy(model.predictor.predict(encodings, use_bf16=True))
            batches = iter([(order, scores[:, None].float().to(device), None, None, None)])

        offsets = rows.compute_word_offsets()
        labels = torch.full((rows.row_count, GRADES.stop), torch.nan, device=device)
        words = features = None
        for indices, batch_labels, states, token_words, batch_features in batches:
            row_indices = copy_to_device(indices, device)
            labels[row_indices, : batch_labels.shape[1]] = batch_labels.to(device)
            if with_states:
                if states is None or token_words is None or batch_features is None:
                    raise InputError("states_from must name a transformer teacher")
                if words is None or features is None:
                    # The last row collects special tokens; the last column counts tokens.
                    words = torch.zeros(offsets[-1] + 1, states.shape[2] + 1, device=device)
                    features = torch.zeros(rows.row_count, batch_features.shape[1], device=device)
                features[row_indices] = batch_features.to(device)
                cells = np.where(token_words < 0, offsets[-1], offsets[indices, None] + token_words)
                counted = torch.nn.functional.pad(states.to(device).float(), (0, 1), value=1)
                words.index_add_(0, copy_to_device(cells.ravel(), device), counted.flatten(0, 1))
        matrix = labels.cpu().numpy()
        matrix[:, SCORE] = apply_calibration(matrix[:, SCORE], self.member.calibration)
        if words is None or features is None:
            return TeacherOutputs(matrix)
        means = words[:-1, :-1] / words[:-1, -1:].clamp(min=1)
        return TeacherOutputs(matrix, _quantize_states(means), _quantize_states(features))

    def _run_network(
        self, network: Transformer, rows: Rows, order: IdArray
    ) -> Iterator[_BatchOutputs]:
        head, batch_size = network.head, _BATCH_SIZES[network.device.type]
        network.prepare_for_inference()
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            inputs, token_words = self._row_encoder.encode(rows.take(indices))
            states, features = network.encode_for_student(inputs.to(network.device))
            scores, logits = head(features)
            missing = torch.full_like(scores[:, None], torch.nan)
            outputs = (m(features).sigmoid() if m else missing for m in (head.fit, head.sensitive))
            grades = [logits.softmax(1)] if head.kind == "grades" else []
            labels = torch.cat([scores[:, None], *outputs, *grades], 1)
            yield indices, labels, states, token_words, features

    def _run_engine(
        self, model: ModelDirectory, rows: Rows, order: IdArray, with_states: bool
    ) -> Iterator[_BatchOutputs]:
        if with_states and "states" not in model.manifest.get("outputs", []):
            raise InputError(f"{model.path} has no hidden states; export its run again, in int8")
        if with_states not in self._engines:
            extra_outputs = ("states", "features") if with_states else ()
            self._engines[with_states] = Engine(model, extra_outputs=extra_outputs)
        rows = rows.take(order)
        result = self._engines[with_states].score(self._table.decode_rows(rows))
        missing = np.full(len(order), np.nan)
        optional = (missing if x is None else x for x in (result.fits, result.sensitive))
        labels = torch.tensor(
            np.column_stack([result.scores, *optional, softmax(result.logits, 1)])
        )
        if not with_states:
            yield order, labels.float(), None, None, None
            return
        token_words = self._row_encoder.encode(rows)[1]
        row_states = list(map(torch.tensor, result.extra_outputs["states"]))
        states = torch.nn.utils.rnn.pad_sequence(row_states, batch_first=True)
        features = torch.tensor(np.stack(result.extra_outputs["features"]))
        length = min(states.shape[1], token_words.shape[1])
        yield order, labels.float(), states[:, :length], token_words[:, :length], features


def _quantize_states(states: Tensor) -> Tensor:
    """Standardize each channel, and round it to int8."""
    deviation, mean = torch.std_mean(states, 0, correction=0)
    scaled = (states - mean) / (deviation.clamp(min=1e-6) * STATE_SCALE)
    return scaled.round_().clamp_(-127, 127).to(torch.int8)
