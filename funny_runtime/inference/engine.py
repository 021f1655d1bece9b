"""Scores chunks of edits with a model directory's graphs, on several threads, preserving order."""

import importlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funny_runtime.errors import InputError, validate_positive_int
from funny_runtime.inference.extra_outputs import RowSplitter
from funny_runtime.inference.predictions import Predictions, zero_unchanged_scores
from funny_runtime.inference.session import OPTIONAL_OUTPUTS, Session
from funny_runtime.inference.worker_pool import Task, WorkerPool, run_tasks
from funny_runtime.junk import detect_junk
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.grades import GRADES, ZERO_GRADE_LOGITS
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.batching import Batch, create_batches, create_graph_inputs
from funny_runtime.tokenization.encoder import InputEncoder
from funny_runtime.types import FloatArray
from funny_runtime.utils.chunking import FIRST_CHUNK_SIZE, iter_chunks
from funny_runtime.utils.cpu import get_available_cpu_count

# A row that was rejected before it reached the engine is passed as its error, to keep its index.
Chunk = Sequence[Edit | InputError]
# One model's arrays in row order, by graph output name.
Outputs = dict[str, FloatArray]

# Large enough to saturate the matrix kernels, small enough to stay in cache and to bound memory.
BATCH_TOKENS = 512
# A small model scores fewer rows than this in less time than it takes to start a thread.
_MIN_PARALLEL_ROWS = 4


class _LoadedModel(NamedTuple):
    encoder: InputEncoder
    session: Session
    mixed_edits: bool


class _PendingChunk(NamedTuple):
    """A chunk being scored: each model's batches, and one task per batch in the same order."""

    edits: Chunk
    batches: list[list[Batch]]
    tasks: list[Task]
    errors: dict[int, str]


class Engine:
    """Scores edits with one model directory. Worker threads exist only during a call.

    So nothing spins while idle, and a forked child inherits no stale pool. No score depends on
    how the rows were batched.

    Args:
        directory: A single model or a blend, with or without an auxiliary model.
        threads: The maximum thread count. Defaults to the available CPUs.
        extra_outputs: Names of tensors in a single model's graph, declared as outputs or not, to
            return in `Predictions.extra_outputs`. See `RowSplitter` for the shapes.
    """

    def __init__(
        self,
        directory: ModelDirectory,
        threads: int | None = None,
        extra_outputs: Sequence[str] = (),
    ) -> None:
        if extra_outputs and directory.is_blend:
            raise InputError(f"extra_outputs requires a single model; {directory.path} is a blend")
        self.directory = directory
        if threads is None:
            threads = get_available_cpu_count()
        self.threads = validate_positive_int("threads", threads)
        members, weights = zip(*directory.load_members(), strict=True)
        self._weights = np.array(weights)
        # The members, followed by the auxiliary model if there is one.
        self._models = _load_models(directory, members, self.threads, extra_outputs)
        sessions = [model.session for model in self._models]
        self.has_fit = any("fit" in session.output_names for session in sessions)
        self.has_sensitive = any("sensitive" in session.output_names for session in sessions)
        is_large = any(session.is_large for session in sessions)
        self._min_parallel_rows = 1 if is_large else _MIN_PARALLEL_ROWS
        self._is_blend = directory.is_blend
        manifest = directory.manifest
        self._overrides_junk = "auxiliary" in manifest and manifest["auxiliary"]["junk"]
        self._models_for_scores = self._models[: None if self._overrides_junk else len(members)]
        quantiles = manifest.get("percentiles")
        self._score_quantiles = None if quantiles is None else np.array(quantiles, dtype=float)
        self._splitter = RowSplitter(sessions[0].run, extra_outputs) if extra_outputs else None

    def score(self, edits: Chunk, *, details: bool = True) -> Predictions:
        """Score any number of edits. A rejected row is listed in `Predictions.problems`.

        With `details=False` the scores are the same, but `fits` and `sensitive` may be None.
        """
        models = self._models if details else self._models_for_scores
        is_single_run = len(edits) == len(models) == 1 and not self._splitter
        if is_single_run and (outputs := _run_single_row(models[0], edits[0])):
            return self._create_predictions([outputs], edits, {})
        if len(edits) > FIRST_CHUNK_SIZE:
            chunks = ((None, chunk) for chunk in iter_chunks(edits))
            parts = [part for _, part in self.score_chunks(chunks, details=details)]
            return Predictions.concatenate(parts)
        pending = _create_tasks(models, edits)
        run_tasks(pending.tasks, self.threads if len(edits) >= self._min_parallel_rows else 1)
        return self._collect_predictions(pending)

    def score_chunks[Tag](
        self, chunks: Iterable[tuple[Tag, Chunk]], *, details: bool = True
    ) -> Generator[tuple[Tag, Predictions]]:
        """Yield each chunk's tag with its predictions, in order. `details` is as for `score`.

        While workers score one chunk, the calling thread reads the next and consumes the previous
        one, so a chunk is yielded only after the next has been read. An empty chunk signals that
        the source is about to block, and flushes all pending chunks. So does an exception from
        `chunks`, before it propagates.
        """
        models = self._models if details else self._models_for_scores
        queue: deque[tuple[Tag, _PendingChunk]] = deque()

        def drain_pending(keep_count: int = 0) -> Iterator[tuple[Tag, Predictions]]:
            while len(queue) > keep_count:
                tag, pending = queue.popleft()
                pool.wait_for(pending.tasks)
                yield tag, self._collect_predictions(pending)

        source = iter(chunks)
        with closing(WorkerPool(self.threads)) as pool:
            while True:
                try:
                    tag, edits = next(source)
                except StopIteration:
                    break
                except Exception:
                    yield from drain_pending()
                    raise
                pending = _create_tasks(models, edits)
                pool.submit(pending.tasks, start_workers=len(edits) >= self._min_parallel_rows)
                queue.append((tag, pending))
                yield from drain_pending(keep_count=1 if edits else 0)
            yield from drain_pending()

    def _collect_predictions(self, pending: _PendingChunk) -> Predictions:
        edits, tasks = pending.edits, iter(pending.tasks)
        outputs = [
            _gather_outputs(len(edits), model.session.output_names, batches, tasks)
            for model, batches in zip(self._models, pending.batches, strict=False)
        ]
        predictions = self._create_predictions(outputs, edits, pending.errors)
        if self._splitter is None:
            return predictions
        results = (task.result for task in pending.tasks)
        extra_outputs = self._splitter.split(len(edits), pending.batches[0], results)
        return predictions._replace(extra_outputs=extra_outputs)

    def _create_predictions(
        self, model_outputs: list[Outputs], edits: Chunk, errors: dict[int, str]
    ) -> Predictions:
        member_count = len(self._weights)
        outputs = model_outputs[0]
        if self._is_blend:
            outputs = self._combine_members(model_outputs[:member_count])
        if len(model_outputs) > member_count:
            outputs = _merge_auxiliary(outputs, model_outputs[-1], self._overrides_junk)
        scores, logits = outputs["score"], outputs["logits"]
        if unchanged_rows := zero_unchanged_scores(scores, edits):
            logits[unchanged_rows] = ZERO_GRADE_LOGITS
        if errors:
            for values in outputs.values():
                values[list(errors)] = np.nan
        fits, sensitive = outputs.get("fit"), outputs.get("sensitive")
        return Predictions(scores, fits, logits, errors, self._score_quantiles, sensitive)

    def _combine_members(self, members: list[Outputs]) -> Outputs:
        """Blend the scores. Every other output is a weighted mean over the members that have it."""
        combined = {"score": self.directory.combine_scores([member["score"] for member in members])}
        for name in ("logits", *OPTIONAL_OUTPUTS):
            if values := [member[name] for member in members if name in member]:
                weights = self._weights[[name in member for member in members]]
                combined[name] = np.tensordot(weights, values, axes=1) / weights.sum()
        return combined


def _load_models(
    directory: ModelDirectory,
    members: Sequence[ModelDirectory],
    thread_count: int,
    extra_outputs: Sequence[str],
) -> list[_LoadedModel]:
    """Load in two steps, each of which overlaps work that holds the GIL with work that does not."""
    hash_tasks = [Task(partial(directory.verify_file, n)) for n in directory.manifest["files"]]
    with closing(WorkerPool(thread_count)) as pool:
        pool.submit(hash_tasks)
        importlib.import_module("onnxruntime")
        pool.wait_for(hash_tasks)
    # A blend's members score a row concurrently, so they divide the threads.
    member_threads = max(1, thread_count // len(members))
    arguments = dict.fromkeys(members, (member_threads, extra_outputs))
    if auxiliary := directory.load_auxiliary():
        arguments[auxiliary] = (1, ())
    encoders = Task(lambda: [model.load_encoder() for model in arguments])
    sessions = Task(lambda: [Session(model, *options) for model, options in arguments.items()])
    run_tasks([encoders, sessions], thread_count)
    loaded = zip(encoders.result, sessions.result, arguments, strict=True)
    return [_LoadedModel(encoder, session, m.takes_mixed_edits) for encoder, session, m in loaded]


def _run_single_row(model: _LoadedModel, edit: Edit | InputError) -> Outputs | None:
    """Run one row without batching or task overhead. Return None if the row is rejected."""
    if not isinstance(edit, Edit):
        return None
    token_ids, layout = model.encoder.pack_row(edit)
    if layout.error:
        return None
    tensors = model.session.run(create_graph_inputs(token_ids, layout.roles, 1, layout.shape[0]))
    names = model.session.output_names
    return {name: tensor.astype(float) for name, tensor in zip(names, tensors, strict=True)}


def _create_tasks(models: list[_LoadedModel], edits: Chunk) -> _PendingChunk:
    pending = _PendingChunk(edits, [], [], {})
    for encoder, session, mixed_edits in models:
        batches, errors = create_batches(edits, encoder, BATCH_TOKENS, mixed_edits)
        pending.batches.append(batches)
        pending.tasks.extend([Task(partial(session.run, batch.inputs)) for batch in batches])
        pending.errors.update(errors)
    return pending


def _gather_outputs(
    row_count: int, names: list[str], batches: list[Batch], tasks: Iterator[Task]
) -> Outputs:
    """Consume one task per batch, and restore row order. A row that is in no batch is zero."""
    outputs = {n: np.zeros((row_count, len(GRADES)) if n == "logits" else row_count) for n in names}
    row_indices = np.array([index for batch in batches for index in batch.row_indices])
    results: list[Any] = [next(tasks).result for _ in batches]
    for output, parts in zip(outputs.values(), zip(*results, strict=True), strict=False):
        output[row_indices] = np.concatenate(parts)
    return outputs


def _merge_auxiliary(main: Outputs, auxiliary: Outputs, overrides_junk: bool) -> Outputs:
    """Add the outputs that `main` lacks, and optionally use the auxiliary score on junk rows."""
    if overrides_junk and "fit" in auxiliary:
        is_junk = detect_junk(auxiliary["score"], auxiliary["fit"])
        for name in ("score", "logits"):
            main[name][is_junk] = auxiliary[name][is_junk]
    return auxiliary | main
