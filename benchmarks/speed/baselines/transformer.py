"""Serves a transformer with optimum or OpenVINO, using the runtime's parser and a numpy head."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer, processors

from benchmarks.speed.config import OPENVINO
from funny_runtime.model.directory import TOKENIZER_FILENAME
from funny_runtime.model.grades import GRADES, clip_to_grade_range
from funny_runtime.text.edits import Edit, parse_edit
from funny_runtime.tokenization.encoder import IN_EDIT
from funny_runtime.types import FloatArray, IntArray
from funny_runtime.utils.cpu import get_available_cpu_count

SETTINGS_FILENAME = "serving.json"
FP32_GRAPH_FILENAME = "model.onnx"

_INT8_GRAPH_FILENAME = "model_optimized_quantized.onnx"
_BATCH_SIZE = 32
# With fewer rows, a sorted batch would contain much padding, so the batch size is halved.
_MIN_ROWS_FOR_FULL_BATCHES = 512


class TransformerBaseline:
    """Scores pairs with `backend`, Hugging Face's tokenizer and padded batches."""

    def __init__(self, backend: str, directory: Path) -> None:
        settings = json.loads((directory / SETTINGS_FILENAME).read_bytes())
        self._weight, self._bias = np.array(settings["weight"]).T, np.array(settings["bias"])
        self._slope, self._intercept = settings["calibration"]
        self._text_parts = [part for part in settings["template"] if isinstance(part, str)]
        self._tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILENAME))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.post_processor = _create_processor(
            settings["template"], self._text_parts[1]
        )
        load_graph = _load_openvino_graph if backend == OPENVINO else _load_optimum_graph
        self._compute_features = load_graph(directory)

    def score(self, headline: str, edit: str) -> float:
        """Score one pair."""
        return float(self.score_many([(headline, edit)])[0])

    def score_many(self, pairs: Sequence[tuple[str, str]]) -> FloatArray:
        """Score `pairs` in batches, sorted by length."""
        edits = [parse_edit(*pair) for pair in pairs]
        texts = [tuple(getattr(edit, part) for part in self._text_parts) for edit in edits]
        encodings = self._tokenizer.encode_batch(texts)
        order = sorted(range(len(edits)), key=lambda index: len(encodings[index]))
        batch_size = _BATCH_SIZE if len(edits) >= _MIN_ROWS_FOR_FULL_BATCHES else _BATCH_SIZE // 2
        scores, segment = np.empty(len(edits)), self._text_parts.index("edited")
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            inputs = _pad_encodings([encodings[index] for index in indices])
            for roles, index in zip(inputs["roles"], indices, strict=True):
                roles[_find_edit_tokens(edits[index], encodings[index], segment)] += IN_EDIT
            scores[indices] = self._apply_head(np.asarray(self._compute_features(inputs)))
        return scores

    def _apply_head(self, features: FloatArray) -> FloatArray:
        outputs = features @ self._weight + self._bias
        scores = outputs[:, 0]
        if outputs.shape[1] > 1:  # Logits of the grades.
            scores = np.exp(outputs) @ GRADES / np.exp(outputs).sum(1)
        return clip_to_grade_range(scores * self._slope + self._intercept)


def _load_optimum_graph(directory: Path) -> Callable[[dict[str, IntArray]], Any]:
    import onnxruntime
    from optimum.onnxruntime import ORTModelForCustomTasks

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_available_cpu_count()
    model = ORTModelForCustomTasks.from_pretrained(
        directory, file_name=_INT8_GRAPH_FILENAME, session_options=options
    )
    return lambda inputs: model(**inputs)["features"]


def _load_openvino_graph(directory: Path) -> Callable[[dict[str, IntArray]], Any]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Disables telemetry.
    import openvino

    settings = {"INFERENCE_NUM_THREADS": get_available_cpu_count()}
    model = openvino.Core().compile_model(directory / FP32_GRAPH_FILENAME, "CPU", settings)
    return lambda inputs: model(inputs)[0]


def _find_edit_tokens(edit: Edit, encoding: Encoding, segment: int) -> slice:
    """Return the positions of the replacement's tokens in the text numbered `segment`."""
    first = encoding.char_to_token(len(edit.before), segment)
    last = encoding.char_to_token(len(edit.before) + len(edit.replacement) - 1, segment)
    assert last is not None
    return slice(first, last + 1)


def _create_processor(template: list[str | int], second_part: str) -> Any:
    """Translate the runtime's `template` into a Hugging Face post-processor."""
    pieces = []
    for index, part in enumerate(template):
        segment = int(index >= template.index(second_part))
        name = f"s{part}" if isinstance(part, int) else f"${'AB'[segment]}"
        pieces.append(f"{name}:{segment}")
    special_tokens = [(f"s{part}", part) for part in set(template) if isinstance(part, int)]
    return processors.TemplateProcessing(single="$A", pair=pieces, special_tokens=special_tokens)


def _pad_encodings(encodings: list[Encoding]) -> dict[str, IntArray]:
    length = max(map(len, encodings))
    for encoding in encodings:
        encoding.pad(length)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "roles": np.array([encoding.type_ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
    }
