"""The `funny-train data` command."""

import click

from funny_runtime.cli.console import print_stdout

_HASHED_FILES = ["humicroedit", "chakraborty", "allsides", "nyt"]
_RESOURCES = ["glove", "wordnet", "spacy"]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_HASHED_FILES + _RESOURCES))
@click.option("--url", help="A mirror of the one file named, or of the task's zip.")
def data(names: tuple[str, ...], url: str | None) -> None:
    """Download and cache what is named, or else the task's data and the plain headlines."""
    from funny_train.data import download, headlines, resources

    selected = list(names) or (["humicroedit"] if url else _HASHED_FILES)
    if url and len(set(selected) & set(_HASHED_FILES)) != 1:
        raise click.UsageError(f"--url mirrors exactly one of {', '.join(_HASHED_FILES)}")
    fetchers = {public.source: public.fetch for public in headlines.HEADLINE_SETS}
    fetchers["humicroedit"] = download.TASK_DATASET.fetch
    for name in selected:
        print_stdout(
            str(fetchers[name](url) if name in fetchers else resources.fetch_resource(name))
        )
