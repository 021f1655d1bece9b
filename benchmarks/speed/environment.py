"""Starts the timed processes, all with the same thread and bytecode settings."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from funny_runtime import FunnyError
from funny_runtime.utils.cpu import get_available_cpu_count

ROOT = Path(__file__).parents[2]

_TIMEOUT_SECONDS = 300
_REMOVED_VARIABLES = (
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONPATH",
    "TOKENIZERS_PARALLELISM",
)


class WorkerProcess(subprocess.Popen[str]):
    """A running `worker.py`, which serves one model with one backend."""

    def send_request(self, operation: str, items: list[Any]) -> Any:
        """Return the result of `worker.handle_request` for `operation` on `items`."""
        assert self.stdin and self.stdout
        print(json.dumps([operation, items]), file=self.stdin, flush=True)
        if not (response := self.stdout.readline()):
            raise FunnyError(f"the worker {self.args!r} exited; its error is printed above")
        return json.loads(response)


class Environment:
    """The virtual environment at `prefix`, in which funny-runtime is installed.

    Bytecode is cached in `bytecode_dir`, so that start-up times do not depend on whether an
    installer compiled it. `source_dir` is put on the import path, for the baselines' modules.
    """

    def __init__(self, prefix: Path, bytecode_dir: Path, source_dir: Path | None = None) -> None:
        self._bin_dir = prefix / ("Scripts" if os.name == "nt" else "bin")
        self._variables = {k: v for k, v in os.environ.items() if k not in _REMOVED_VARIABLES}
        self._variables["OMP_NUM_THREADS"] = str(get_available_cpu_count())
        self._variables["PYTHONPYCACHEPREFIX"] = str(bytecode_dir)
        if source_dir:
            self._variables["PYTHONPATH"] = str(source_dir)

    def start_worker(self, backend: str, model: str | Path) -> WorkerProcess:
        """Start a process that serves `model` with `backend`."""
        script = Path(__file__).with_name("worker.py")
        command = [str(self._bin_dir / "python"), "-P", str(script), backend, str(model)]
        pipe = subprocess.PIPE
        return WorkerProcess(command, stdin=pipe, stdout=pipe, text=True, env=self._variables)

    def run_program(self, program: str, *arguments: object, stdin: bytes = b"") -> bytes:
        """Run one of the environment's programs and return its standard output."""
        command = [str(self._bin_dir / program), *map(str, arguments)]
        result = subprocess.run(
            command, input=stdin, capture_output=True, env=self._variables, timeout=_TIMEOUT_SECONDS
        )
        if result.returncode:
            raise FunnyError(f"{command} exited with {result.returncode}: {result.stderr.decode()}")
        return result.stdout

    def time_program(self, program: str, *arguments: object, stdin: bytes = b"") -> float:
        """Return the seconds from launching `program` to its exit."""
        start = time.perf_counter()
        self.run_program(program, *arguments, stdin=stdin)
        return time.perf_counter() - start

    def get_package_attribute(self, name: str) -> str:
        """Return an attribute of the installed `funny_runtime`, such as `__version__`."""
        code = f"import funny_runtime; print(funny_runtime.{name})"
        return self.run_program("python", "-P", "-c", code).decode().strip()
