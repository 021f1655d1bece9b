"""`funny suggest`: find funny replacements for a word in a headline."""

import click

from funny_runtime.cli import options
from funny_runtime.cli.console import print_json, print_stdout
from funny_runtime.scorer import Scorer


@click.command("suggest")
@click.argument("headline", type=options.decode_argument)
@click.argument("candidates", nargs=-1, type=options.decode_argument)
@click.option("--top", default=10, type=click.IntRange(min=1), help="The maximum to print.")
@click.option(
    "--exclude",
    metavar="WORDS",
    multiple=True,
    type=options.decode_argument,
    help="Comma-separated words to exclude. Repeatable.",
)
@options.json_option
@options.model_option
@options.threads_option
def suggest_edits(
    headline: str,
    candidates: tuple[str, ...],
    top: int,
    exclude: tuple[str, ...],
    as_json: bool,
    model: str,
    threads: int | None,
) -> None:
    """Find the funniest replacements for the <word/> in HEADLINE, or for any word.

    They come from CANDIDATES, or else from a built-in lexicon. Without CANDIDATES, a headline
    on a sensitive topic, such as death or violence, is rejected.
    """
    excluded = [word for words in exclude for word in words.split(",") if word.strip()]
    scorer = Scorer(model, threads=threads)
    suggestions = scorer.suggest(headline, candidates or None, top=top, exclude=excluded)
    if as_json:
        print_json([suggestion._asdict() for suggestion in suggestions])
        return
    for suggestion in suggestions:
        print_stdout(f"{suggestion.score:.2f}  {suggestion.edited}")
