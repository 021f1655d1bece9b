"""The speed benchmark's commands: `prepare`, `run` and `publish`."""

import importlib.metadata
import json
import logging
import pkgutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks.speed.config import BUNDLED_MODELS, CONFIGS
from benchmarks.speed.environment import ROOT
from benchmarks.speed.report import Results, format_blocks, update_page
from benchmarks.speed.workspace import Workspace
from funny_runtime import FunnyError
from funny_runtime.benchmark import describe_machine
from funny_runtime.model.directory import ModelDirectory
from funny_runtime.utils.atomic_write import write_atomic

# Suites are imported on use, so that `--help` and `publish` work without the `bench` extra.
_SUITES = {
    **dict.fromkeys(CONFIGS, "comparison:compare_baselines"),
    "release": "comparison:compare_releases",
    "command": "commands:measure_score_command",
    "formats": "commands:measure_formats",
    "start": "comparison:measure_cold_start",
    "interfaces": "interfaces:measure_interfaces",
    "spark": "spark:measure_spark",
}
_BASELINE_LIBRARIES = ("optimum-onnx", "openvino", "transformers", "tokenizers", "torch")

_logger = logging.getLogger("benchmarks")
_work_option = click.option(
    "--work",
    "directory",
    default=ROOT / "runs" / "benchmark",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="The directory for prepared models and results.  [default: runs/benchmark]",
)
_data_option = click.option("--data", "data_paths", multiple=True, type=Path, help="The task data.")


@click.group()
def main() -> None:
    """Time the runtime against other serving stacks and against an earlier release."""
    _logger.addHandler(logging.StreamHandler())
    _logger.setLevel(logging.INFO)
    _logger.propagate = False
    logging.getLogger().setLevel(logging.ERROR)  # The quantizer warns about each tensor it skips.


@main.command("prepare")
@click.argument("models", nargs=-1, type=click.Choice(list(CONFIGS)))
@_work_option
@_data_option
def prepare_models(models: tuple[str, ...], **options: Any) -> None:
    """Build the files that MODELS (all by default) need, ahead of `run`. Nothing is timed.

    Build best and large with funny-export first.
    """
    from benchmarks.speed.prepare import prepare_model

    _run_steps(partial(prepare_model, Workspace(**options)), models or CONFIGS)


@main.command("run")
@click.argument("suites", nargs=-1, type=click.Choice(list(_SUITES)))
@_work_option
@_data_option
@click.option(
    "--previous-env",
    "previous_prefix",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A virtual environment with an earlier release, to compare with it and its models.",
)
@click.option("--resume", is_flag=True, help="Skip the suites that are in the results file.")
@click.option("--publish", is_flag=True, help="Publish the results afterwards.")
@click.option("--smoke-test", "is_smoke_test", is_flag=True, help="Only check that SUITES run.")
def run_suites(suites: tuple[str, ...], resume: bool, publish: bool, **options: Any) -> None:
    """Measure SUITES (all by default) into results.json in --work. Keep the machine idle."""
    workspace = Workspace(**options)
    if publish and workspace.is_smoke_test:
        raise click.UsageError("--publish cannot be combined with --smoke-test")
    path = workspace.directory / ("smoke-test.json" if workspace.is_smoke_test else "results.json")
    setup = _describe_setup()
    is_continued = path.exists() and not workspace.is_smoke_test
    results = _read_results(path) if is_continued else {"setup": setup}
    if changed := [key for key in setup if results["setup"].get(key) != setup[key]]:
        raise click.ClickException(f"{path} has different {changed}; delete it to start again")

    def run_suite(name: str) -> None:
        measure = pkgutil.resolve_name(f"benchmarks.speed.{_SUITES[name]}")
        results[name] = measure(workspace, name) if name in CONFIGS else measure(workspace)
        _write_results(path, results)

    names = suites or [name for name in _SUITES if name != "release" or workspace.previous]
    try:
        _run_steps(run_suite, [name for name in names if not (resume and name in results)])
    finally:
        click.echo("\n\n".join(format_blocks(results).values()))
    if publish:
        _publish_results(results)


@main.command("publish")
@click.argument("path", metavar="RESULTS", type=click.Path(exists=True, path_type=Path))
def publish_file(path: Path) -> None:
    """Write RESULTS to benchmarks/speed/results.json, docs/speed.md and the charts."""
    _publish_results(_read_results(path))


def _publish_results(results: Results) -> None:
    from benchmarks.speed.charts import save_charts

    update_page(ROOT / "docs" / "speed.md", results)
    save_charts(ROOT / "docs", results)
    _write_results(Path(__file__).with_name("results.json"), results)


def _read_results(path: Path) -> Results:
    with suppress(ValueError):
        if isinstance(results := json.loads(path.read_bytes()), dict) and "setup" in results:
            return results
    raise click.ClickException(f"{path} is not a results file: expected JSON with a 'setup' key")


def _write_results(path: Path, results: Results) -> None:
    write_atomic(path, json.dumps(results, indent=1) + "\n")


def _describe_setup() -> dict[str, Any]:
    """Describe the processor, libraries and models, which all results in a file must share."""
    from benchmarks.speed.baselines.conversion import has_vnni

    versions = {name: importlib.metadata.version(name) for name in _BASELINE_LIBRARIES}
    hashes = {f"{name}_sha256": ModelDirectory(name).manifest_sha256 for name in BUNDLED_MODELS}
    return {**describe_machine(), "vnni": has_vnni(), **versions, **hashes}


def _run_steps(run_step: Callable[[str], object], names: Iterable[str]) -> None:
    """Call `run_step` on every name, even after a failure, and then raise if any failed."""
    failures = []
    for name in names:
        start = time.perf_counter()
        try:
            run_step(name)
        except Exception as error:
            _logger.error("%s failed: %s", name, error, exc_info=not isinstance(error, FunnyError))
            failures.append(name)
        else:
            _logger.info("%s: done in %.0f s", name, time.perf_counter() - start)
    if failures:
        raise click.ClickException(f"failed: {' '.join(failures)}")
