import json

import numpy as np
import pytest

from funny_runtime import Rating, Scorer
from funny_runtime.cli.commands.rate import format_rating
from helpers import run_cli
from model_fixtures import STORED_MODELS_DIR, add_fit_output, add_sensitive_output, rewrite_manifest

PAIR = ("Mayor’s “bold” plan for <roads/>", "noodles")


def test_rate_matches_score_and_grades(scorer):
    rating = scorer.rate(*PAIR)
    assert rating.edited == "Mayor’s “bold” plan for noodles"
    assert rating.score == scorer.score(*PAIR)
    assert rating.grades == pytest.approx(scorer.grades(*PAIR))
    assert scorer.rate("Mayor’s “bold” plan for roads", rating.edited) == rating


def test_rate_reports_percentile_fit_and_sensitive(tmp_path):
    model_dir = add_fit_output(STORED_MODELS_DIR / "ridge", tmp_path / "fit")
    model_dir = add_sensitive_output(model_dir, tmp_path / "model", value=0.75)
    rewrite_manifest(model_dir, percentiles=np.linspace(0, 4, 101).tolist())
    rating = Scorer(model_dir).rate(*PAIR)
    assert rating.percentile == pytest.approx(25 * rating.score)
    assert rating.fit == pytest.approx(1 / (1 + np.exp(-rating.score)))
    printed = json.loads(run_cli("rate", *PAIR, "--json", "-m", model_dir).stdout)
    assert printed == rating._asdict() | {"grades": list(rating.grades), "is_junk": False}
    assert printed["sensitive"] == 0.75


def test_rate_omits_outputs_that_the_model_lacks():
    rating = Scorer(STORED_MODELS_DIR / "ridge").rate(*PAIR)
    assert (rating.percentile, rating.fit, rating.sensitive) == (None, None, None)
    assert format_rating(rating).splitlines()[1:3] == [f"{rating.score:.2f} out of 3", ""]


def test_format_rating():
    lines = format_rating(Rating("a b", 1.3, 90.7, 0.1, (0.3, 0.3, 0.2, 0.2), 0.62)).splitlines()
    assert lines[:4] == [
        "a b",
        "1.30 out of 3: funnier than 90% of people's edits",
        "The word does not suit this headline (fit 0.10)",
        "Probability of a sensitive topic: 62%",
    ]


@pytest.mark.parametrize(("edit", "is_junk"), [("xq zzkj vvq", True), ("streets", False)])
def test_rate_distinguishes_junk_from_a_dull_edit(scorer, edit, is_junk):
    rating = scorer.rate("Mayor vows to fix <roads/> before winter", edit)
    assert rating.score < 1.2
    assert ("taken for junk" in format_rating(rating)) == is_junk


def test_unchanged_word_scores_zero(scorer):
    rating = scorer.rate("Bank <loses/> money", "Loses.")
    assert (rating.score, rating.grades) == (0, (1, 0, 0, 0))
    scores = scorer.score_many([PAIR, ("Bank <loses/> money", "LOSES"), PAIR])
    assert (scores == 0).tolist() == [False, True, False]
