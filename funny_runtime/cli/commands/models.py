"""`funny models`: list the bundled and the buildable models."""

from typing import NamedTuple

import click

from funny_runtime.cli import options
from funny_runtime.cli.console import format_value, print_json, print_stderr, print_stdout
from funny_runtime.errors import ModelError
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.model.registry import get_cached_model_dir, list_bundled_models
from funny_runtime.utils.terminal import format_table

_OUTPUT_NAMES = ["score", "grades", "percentile", "fit", "sensitive"]


class _ModelSummary(NamedTuple):
    status: str
    bytes: int | None = None
    dev_rmse: float | None = None
    outputs: list[str] | None = None


# What `funny-export NAME` builds from `adapters/`, which the wheel lacks. Sizes are approximate.
_UNBUILT_MODELS = {
    "large": _ModelSummary("not built", 132_000_000, 0.4915),
    "best": _ModelSummary("not built", 832_000_000, 0.4858),
}


@click.command("models")
@options.json_option
def list_models(as_json: bool) -> None:
    """List the bundled and the buildable models."""
    names = [*list_bundled_models(), *_UNBUILT_MODELS]
    summaries = {name: _summarize_model(name) for name in names}
    if as_json:
        print_json({name: summary._asdict() for name, summary in summaries.items()})
        return
    rows = []
    for name, (status, size, rmse, outputs) in summaries.items():
        size_text = format_value(size and f"{size / 1e6:.0f} MB")
        if status == "not built":
            status, size_text = f"not built (funny-export {name})", f"about {size_text}"
        rows.append([name, status, size_text, format_value(rmse), ", ".join(outputs or [])])
    print_stdout(format_table(["model", "status", "size", "dev RMSE", "outputs"], rows))


def get_output_names(directory: ModelDirectory) -> list[str]:
    """Return the fields of `Rating` that the model supplies, without loading a graph."""
    submodels = [member for member, _ in directory.load_members()] + [directory.load_auxiliary()]
    names = {name for model in submodels if model for name in model.manifest.get("outputs", [])}
    names |= {"score", "grades", *(["percentile"] if "percentiles" in directory.manifest else [])}
    return [name for name in _OUTPUT_NAMES if name in names]


def _summarize_model(name: str) -> _ModelSummary:
    if name in _UNBUILT_MODELS and not get_cached_model_dir(name).is_dir():
        # A build contains `default`, which supplies the outputs that it lacks.
        return _UNBUILT_MODELS[name]._replace(outputs=get_output_names(ModelDirectory("default")))
    try:
        directory = ModelDirectory(name)
        status = "built" if name in _UNBUILT_MODELS else "bundled"
        rmse = directory.manifest.get("dev", {}).get("rmse")
        return _ModelSummary(status, directory.get_size_bytes(), rmse, get_output_names(directory))
    except (ModelError, OSError) as error:
        print_stderr(f"{name}: {error}")
        return _ModelSummary("invalid")
