"""The `funny-train` command: one module per subcommand.

Subcommands import their dependencies lazily, so that --help is fast and requires no extra.
"""

import click

from funny_runtime import __version__
from funny_runtime.cli import runner
from funny_train.cli import blend, data, distill, fit, recipes, report, search, teach, tune

_COMMANDS = [
    blend.blend,
    data.data,
    distill.distill,
    fit.fit,
    recipes.recipes,
    report.report,
    search.search,
    teach.teach,
    tune.tune,
]


@click.group("funny-train", commands=_COMMANDS, context_settings=runner.CONTEXT_SETTINGS)
@click.version_option(__version__)
def funny_train() -> None:
    """Train models for funny-runtime. RECIPE is a built-in name or a TOML file."""


def main() -> None:
    """Run the command line, and exit."""
    runner.run_command(lambda: funny_train)
