"""An ONNX Runtime session that is safe to share between threads and to use after a fork."""

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from funny_runtime.errors import ModelError
from funny_runtime.inference.extra_outputs import serialize_output_declaration
from funny_runtime.inference.shutdown import get_shutdown_barrier
from funny_runtime.model.directory import GRAPH_FILENAME, ModelDirectory
from funny_runtime.types import FloatArray, IntArray

REQUIRED_OUTPUTS = ("score", "logits")
OPTIONAL_OUTPUTS = ("fit", "sensitive")

# Intra-op parallelism costs more than it saves on a smaller graph, or with more threads.
POOLED_GRAPH_BYTES = 50_000_000
_MAX_INTRA_OP_THREADS = 8


class Session:
    """Runs a single model's graph on the calling thread. The caller verifies the files first.

    A large graph also gets an intra-op thread pool, which parallelizes a single run and sleeps
    while idle. Concurrent runs are faster with one core each, so all but the first are submitted
    to that pool as asynchronous runs, which leaves it no idle thread for intra-op work. Both modes
    share one copy of the weights.

    Attributes:
        output_names: `REQUIRED_OUTPUTS`, followed by the `OPTIONAL_OUTPUTS` that the graph has.
    """

    def __init__(
        self, directory: ModelDirectory, threads: int = 1, extra_outputs: Sequence[str] = ()
    ) -> None:
        self._directory, self._extra_outputs = directory, extra_outputs
        self.is_large = (directory.path / GRAPH_FILENAME).stat().st_size >= POOLED_GRAPH_BYTES
        self._thread_count = min(threads, _MAX_INTRA_OP_THREADS) if self.is_large else 1
        self._barrier = get_shutdown_barrier()
        self._session = self._load_session()
        declared = {output.name for output in self._session.get_outputs()}
        self.output_names = [*REQUIRED_OUTPUTS, *(n for n in OPTIONAL_OUTPUTS if n in declared)]
        self._requested_outputs = [*self.output_names, *extra_outputs]
        self._reset_pool_state()
        if self._thread_count > 1:
            _get_pooled_sessions().add(self)

    def run(self, inputs: dict[str, IntArray]) -> list[FloatArray]:
        """Return the tensors of `output_names` for one batch, followed by the extra outputs."""
        run = self._session.run if self._thread_count == 1 else self._run_with_pool
        try:
            outputs: list[FloatArray] = self._barrier.call(run, self._requested_outputs, inputs)
        except (ModelError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise self._create_error("run", error) from None
        return outputs

    def _run_with_pool(self, names: list[str], inputs: dict[str, IntArray]) -> Any:
        with self._load_lock:
            if self._session is None:
                self._directory.verify_files()
                self._session = self._load_session()
        thread_id = threading.get_ident()
        try:
            self._active_threads.add(thread_id)
            if len(self._active_threads) == 1 or not self._pool_slots.acquire(blocking=False):
                return self._session.run(names, inputs)
            try:
                return self._run_async(names, inputs)
            finally:
                self._pool_slots.release()
        finally:
            self._active_threads.discard(thread_id)

    def _run_async(self, names: list[str], inputs: dict[str, IntArray]) -> Any:
        from concurrent.futures import Future  # Imported lazily: small models do not need it.

        future: Future[tuple[Any, Any, str]] = Future()
        self._session.run_async(names, inputs, lambda *result: future.set_result(result), inputs)
        try:
            future.result()
        finally:  # Wait even after Ctrl-C: the interpreter must not exit during the run.
            outputs, _, error_message = future.result()
        if error_message:
            raise self._create_error("run", error_message)
        return outputs

    def _load_session(self) -> Any:
        import onnxruntime

        create_session = partial(onnxruntime.InferenceSession, enable_fallback=0)
        source, options = self._get_graph_source(), create_session_options(self._thread_count)
        try:
            return self._barrier.call(create_session, source, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            raise self._create_error("load", error) from None

    def _get_graph_source(self) -> str | bytes:
        """Prefer the path, since a session retains its bytes. A path must be valid UTF-8."""
        declared = self._directory.manifest.get("outputs", REQUIRED_OUTPUTS)
        undeclared = [name for name in self._extra_outputs if name not in declared]
        path = str(self._directory.path / GRAPH_FILENAME)
        if path.isprintable() and not undeclared:
            return path
        declarations = b"".join(map(serialize_output_declaration, undeclared))
        return self._directory.read(GRAPH_FILENAME) + declarations

    def _create_error(self, action: str, cause: object) -> ModelError:
        import onnxruntime

        message = f"onnxruntime {onnxruntime.__version__} cannot {action} {self._directory.path}"
        return ModelError(f"{message}: {' '.join(str(cause).split())}")

    def _reset_pool_state(self) -> None:
        self._active_threads: set[int] = set()
        self._pool_slots = threading.Semaphore(self._thread_count - 1)
        self._load_lock = threading.Lock()

    def _reset_after_fork(self) -> None:
        """Make a forked child, which has none of the pool's threads, reload the graph on next use.

        The old session is leaked: its destructor would join those threads, even at exit.
        """
        if self._session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None
        self._reset_pool_state()


def create_session_options(threads: int = 1) -> Any:
    """Return the ONNX Runtime options that every graph runs with."""
    import onnxruntime  # Imported lazily, to keep `import funny_runtime` fast.

    if os.environ.get("ORT_DISABLE_TELEMETRY") != "0":
        onnxruntime.disable_telemetry_events()  # On Windows the variable alone has no effect.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    # A thread that spins between two operators takes its core from other scoring processes.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # It would cache a plan for every input shape.
    options.enable_cpu_mem_arena = False  # Its lock could be held during a fork.
    # Higher levels would fuse the graph's layer norms into a much slower kernel.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    # QDQ propagation would quantize and dequantize a tensor around every reshape.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    # External tensor files are not hashed, so they are looked up in a path that cannot have any.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    options.log_severity_level = 4
    return options


@cache
def _get_pooled_sessions() -> weakref.WeakSet[Session]:
    """Return the sessions that have a thread pool. The first call installs their fork handler."""
    sessions = weakref.WeakSet[Session]()

    def reset_sessions() -> None:
        for session in sessions:
            session._reset_after_fork()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset_sessions)
    return sessions
