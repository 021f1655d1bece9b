"""The `funny-train teach` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from funny_runtime.cli.console import print_fields
from funny_train.cli import options

if TYPE_CHECKING:
    from funny_train.data.dataset import DatasetSplits


@click.command()
@options.recipe_argument
@options.scores_option
@options.runs_option
@options.add_data_options
def teach(recipe_name: str, scores: Path, runs: Path, data: "DatasetSplits") -> None:
    """Add RECIPE to the blend: fit it, and store its dev and test scores."""
    from funny_runtime.metrics import compute_rating_metrics
    from funny_train.data.dataset import get_edits, get_scores
    from funny_train.distill.teachers import open_teacher

    teacher = open_teacher(recipe_name, data, scores, runs)
    metrics = compute_rating_metrics(
        teacher.score_split("dev", get_edits(data.dev)), get_scores(data.dev)
    )
    teacher.score_split("test", [edit for _, edit in data.test])
    print_fields(metrics)
