"""Maps a missing module to the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from funny_runtime.errors import FunnyError

_CORE_MODULES = ("click", "numpy", "onnxruntime")
# Every other module that the project imports belongs to the extra `train`.
_MODULES_BY_EXTRA = {
    "tables": ("pyarrow",),
    "tokenizers": ("tokenizers",),
    "spark": ("pandas", "pyspark"),
    "optimum": ("optimum",),
    "bench": ("openvino", "xlsxwriter"),
}


def format_install_hint(error: ModuleNotFoundError) -> str:
    """Return a message with the name of the missing module and the command that installs it."""
    module = (error.name or "a module").partition(".")[0]
    extra = next((name for name, names in _MODULES_BY_EXTRA.items() if module in names), "train")
    target = "." if module in _CORE_MODULES else f"'.[{extra}]'"
    return f"{module} is not installed; in the project's directory run: pip install {target}"


@contextmanager
def require_extra(error_type: type[Exception] = FunnyError) -> Iterator[None]:
    """Convert a failed import in the block to an `error_type` with an install hint."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise error_type(format_install_hint(error)) from None
