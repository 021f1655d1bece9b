"""`funny rate`: print one edit's rating."""

import click

from funny_runtime.cli import options
from funny_runtime.cli.console import print_json, print_stdout
from funny_runtime.scorer import Scorer
from funny_runtime.types import Rating

_GRADE_NAMES = ("not funny", "slightly funny", "moderately funny", "funny")
_BAR_WIDTH = 40
_DESCRIPTIONS_BY_MIN_FIT = {
    0.5: "suits this headline well",
    0.25: "could pass in this headline",
    0.0: "does not suit this headline",
}


@click.command("rate")
@click.argument("headline", type=options.decode_argument)
@click.argument("edit", type=options.decode_argument)
@options.json_option
@options.model_option
def rate_edit(headline: str, edit: str, as_json: bool, model: str) -> None:
    """Rate HEADLINE with its <word/> replaced by EDIT.

    If HEADLINE has no marker, EDIT is the complete edited headline.
    """
    rating = Scorer(model).rate(headline, edit)
    if as_json:
        print_json(rating._asdict() | {"is_junk": rating.is_junk})
    else:
        print_stdout(format_rating(rating))


def format_rating(rating: Rating) -> str:
    """Format a rating as text, omitting the outputs that the model lacks."""
    lines = [rating.edited, f"{rating.score:.2f} out of 3"]
    if rating.percentile is not None:
        # Rounded down and capped at 99, so that the sentence never overstates.
        lines[-1] += f": funnier than {min(int(rating.percentile), 99)}% of people's edits"
    if rating.is_junk:
        lines.append(f"The entry was taken for junk, not for a dull joke (fit {rating.fit:.2f})")
    elif rating.fit is not None:
        text = next(text for fit, text in _DESCRIPTIONS_BY_MIN_FIT.items() if rating.fit >= fit)
        lines.append(f"The word {text} (fit {rating.fit:.2f})")
    if rating.sensitive is not None:
        lines.append(f"Probability of a sensitive topic: {rating.sensitive:.0%}")
    lines += ["", "How judges would grade it:"]
    for grade, (name, probability) in enumerate(zip(_GRADE_NAMES, rating.grades, strict=True)):
        bar = "#" * round(probability * _BAR_WIDTH)
        lines.append(f"{grade} {name:<17}{probability:4.0%} {bar}".rstrip())
    return "\n".join(lines)
