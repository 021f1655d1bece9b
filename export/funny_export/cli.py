"""The `funny-export` command. Heavy imports are deferred, so that --help needs no extra."""

from pathlib import Path

import click

from funny_runtime import InputError, __version__
from funny_runtime.cli import runner
from funny_runtime.cli.console import print_stderr
from funny_runtime.model.registry import BUILDABLE_MODEL_NAMES, get_cached_model_dir
from funny_train.filenames import (
    BUNDLE_FILENAME,
    CHECKPOINT_FILENAME,
    METADATA_FILENAME,
    TUNING_FILENAME,
)

_SOURCE_FILENAMES = (METADATA_FILENAME, BUNDLE_FILENAME, TUNING_FILENAME, CHECKPOINT_FILENAME)


@click.command("funny-export", context_settings=runner.CONTEXT_SETTINGS)
@click.argument("sources", metavar="RUN...", nargs=-1, required=True, type=Path)
@click.option(
    "--output",
    "-o",
    "output_dir",
    metavar="DIR",
    type=Path,
    help="The model directory to write. [default for best and large: your cache]",
)
@click.option(
    "--precision",
    type=click.Choice(["int8", "fp32"]),
    help="[default: int8 if the encoder supports it, otherwise fp32]",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["funny", "optimum"]),
    default="funny",
    show_default=True,
    help="optimum writes a BERT run as a standard Hugging Face directory, in fp32.",
)
@click.option(
    "--keep-adapters",
    "bundle_dir",
    metavar="DIR",
    type=Path,
    help="Also store the runs' adapters here; `funny-export DIR` then rebuilds the model.",
)
@click.version_option(__version__)
def funny_export(
    sources: tuple[Path, ...],
    output_dir: Path | None,
    precision: str | None,
    output_format: str,
    bundle_dir: Path | None,
) -> None:
    """Convert a run directory into a model directory, if the two agree on every dev row.

    Several runs are exported as one blend. In a clone of the project, `funny-export best` and
    `funny-export large` build those models from their stored adapters.
    """
    source, is_single = sources[0], len(sources) == 1
    is_local = any((source / name).exists() for name in _SOURCE_FILENAMES)
    if is_single and str(source) in BUILDABLE_MODEL_NAMES and not is_local:
        output_dir = output_dir or get_cached_model_dir(source.name)
        source = _find_bundle(source.name)
    if output_dir is None:
        raise click.UsageError("specify the model directory to write with -o")
    is_tuned = any((directory / TUNING_FILENAME).exists() for directory in sources)
    is_bundle = is_single and (source / BUNDLE_FILENAME).exists()

    if output_format == "optimum":
        if not is_single or is_tuned or is_bundle or bundle_dir or precision == "int8":
            raise click.UsageError("--format optimum exports one run of `funny-train fit`, in fp32")
        summary = _export_optimum(source, output_dir)
    elif is_tuned:
        if not is_single or precision or bundle_dir:
            raise click.UsageError("a tuned run is exported alone, with no option but -o")
        summary = _export_tuned(source, output_dir)
    elif (is_bundle or bundle_dir) and precision:
        raise click.UsageError("stored adapters are built in the precision they were verified in")
    elif is_bundle:
        if bundle_dir:
            raise click.UsageError(f"--keep-adapters needs a run; {source} is an adapter bundle")
        summary = _build_from_adapter_bundle(source, output_dir)
    else:
        summary = _export_runs(sources, output_dir, precision, bundle_dir)
    print_stderr(f"wrote {output_dir}: {summary}")


def _export_runs(
    run_dirs: tuple[Path, ...], output_dir: Path, precision: str | None, bundle_dir: Path | None
) -> str:
    from funny_export.export import export_blend, export_run
    from funny_train.run.directory import Run

    runs = [Run(run_dir) for run_dir in run_dirs]
    if bundle_dir:
        from funny_export.adapter_bundle import save_adapter_bundle

        manifest = save_adapter_bundle(runs, bundle_dir, output_dir)
    elif len(runs) > 1:
        manifest = export_blend(runs, output_dir, precision)
    else:
        manifest = export_run(runs[0], output_dir, precision)
    cost = f" ({manifest['parity']['rmse_cost']:+.4f} against the run)" if len(runs) == 1 else ""
    return f"{manifest['precision']}, dev RMSE {manifest['dev']['rmse']:.4f}{cost}"


def _build_from_adapter_bundle(bundle_dir: Path, output_dir: Path) -> str:
    from funny_export.adapter_bundle import build_from_adapters

    manifest = build_from_adapters(bundle_dir, output_dir)
    return f"{manifest['precision']}, dev RMSE {manifest['dev']['rmse']:.4f} when it was stored"


def _export_tuned(run_dir: Path, output_dir: Path) -> str:
    from funny_export.tuned import export_tuned
    from funny_train.tune.tuning import TunedRun

    rmse = export_tuned(TunedRun(run_dir), output_dir)["dev"]["rmse"]
    return f"cross-validated RMSE {rmse:.4f} on your ratings"


def _export_optimum(run_dir: Path, output_dir: Path) -> str:
    from funny_export.optimum_format import export_optimum
    from funny_train.run.directory import Run

    return f"optimum format, dev RMSE {export_optimum(Run(run_dir), output_dir)['rmse']:.4f}"


def _find_bundle(name: str) -> Path:
    from funny_train.run.bundle import find_bundle

    if bundle_dir := find_bundle(name):
        return bundle_dir
    raise InputError(
        f"{name} is built from adapters/{name}, which is not in the wheel; "
        "run this in a clone of the project"
    )


def main() -> None:
    """Run the command and exit."""
    runner.run_command(lambda: funny_export)
