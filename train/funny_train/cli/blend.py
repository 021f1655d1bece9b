"""The `funny-train blend` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_runtime.cli.console import print_fields
from funny_train.cli import options

if TYPE_CHECKING:
    from funny_train.data.dataset import DatasetSplits


@click.command()
@click.argument("names", metavar="[TEACHER]...", nargs=-1)
@click.option(
    "--output", "-o", type=options.ANY_PATH, help="Write the id,pred submission for test.csv."
)
@options.scores_option
@options.add_data_options
def blend(names: tuple[str, ...], output: Path | None, scores: Path, data: "DatasetSplits") -> None:
    """Blend stored teachers (all by default) and print dev metrics, cross-validated."""
    from funny_runtime.utils.atomic_write import validate_output_path
    from funny_train.data.download import TASK_DATASET
    from funny_train.distill.submission import blend_stored_scores

    if output:
        given = click.get_current_context().params
        files = [*(given["paths"] or [TASK_DATASET.path]), *filter(None, [given["dev"]])]
        validate_output_path(output, [*files, *scores.glob("*.npz")])
    print_fields(blend_stored_scores(names, data, scores, output))
