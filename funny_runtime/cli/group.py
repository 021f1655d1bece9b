"""The `funny` command group."""

import click

from funny_runtime.cli import runner
from funny_runtime.cli.commands import bench, evaluate, info, models, rate, score, suggest
from funny_runtime.version import __version__

_COMMANDS = [
    bench.benchmark_models,
    evaluate.evaluate_models,
    info.describe_model,
    models.list_models,
    rate.rate_edit,
    score.score_tables,
    suggest.suggest_edits,
]


@click.group(commands=_COMMANDS, context_settings=runner.CONTEXT_SETTINGS | {"show_default": True})
@click.version_option(__version__)
def funny() -> None:
    """Predict how funny judges find an edited news headline, from 0 to 3."""
