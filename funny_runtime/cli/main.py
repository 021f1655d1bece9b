"""The entry point of `funny`."""

import atexit
import gc
import importlib
import os
import sys

from funny_runtime.cli import runner

# More objects than a chunk of rows allocates. Rows contain no reference cycles.
_GC_THRESHOLD = 100_000


def main() -> None:
    """Run the subcommand that the arguments name."""
    gc.set_threshold(_GC_THRESHOLD)
    # No command multiplies matrices in numpy, whose BLAS starts one spinning thread per core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        runner.run_command(
            lambda: importlib.import_module("funny_runtime.cli.group").funny,
            # These take free text, in which `*`, `?`, `$` and `%` are literal.
            expand_globs=sys.argv[1:2] not in (["rate"], ["suggest"]),
        )
    except SystemExit as stop:
        # Every file is closed by now. Unloading modules and ONNX Runtime would only add latency.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(int(stop.code or 0))
