import re

import pytest

from funny_runtime import Scorer, SensitiveTopicError
from funny_runtime.model.registry import BUNDLED_MODELS_DIR
from funny_runtime.suggest.filters import find_sensitive_topic
from funny_runtime.suggest.lexicon import read_word_list
from funny_runtime.text.edits import parse_plain
from helpers import SHARED, needs_real_data, read_csv

SENSITIVE_HEADLINES = {
    "children": [
        "Police search for missing girl, 9, near river",
        "Emma, 7, wins spelling bee",
        "Two-year-old left on bus",
        "Appeal for 15 year old from Leeds",
        "Six-month-old flown to Boston",
        "Teenagers’ phones seized",
        "Mom left son in hot car",
    ],
    "death": [
        "Novelist dies at 88",
        "Veteran actor passed away on Sunday",
        "Singer has lost her battle",
        "Body found in canal",
        "Man found dead last night",
        "After death, star is honoured",
        "Former mayor laid to rest",
        "Heatwave toll passes 200",
        "RIP to a legend",
        "Ann Example, 1931-2024",
    ],
    "violence": [
        "Man stabbed outside club",
        "Three shot at mall",
        "Woman attacked on her way home",
        "Missiles hit apartment block",
        "Husband charged with beating wife",
        "Trade war talks halted by bombing",
    ],
    "abuse": ["Producer accused of groping aide", "Coach jailed for grooming", "#MeToo hits opera"],
    "suicide or self-harm": ["Nurse took her own life", "Suicides rise among farmers"],
    "illness": ["Senator reveals cancer diagnosis", "Rider in critical condition"],
    "an accident or disaster": ["Quake flattens town", "Cyclist hit by a lorry", "Ferry capsizes"],
    "a minority": [
        "Muslims gather for festival",
        "Anti-Semitism on the rise",
        "Court rules on same-sex marriage",
        "LGBTQ+ centre opens",
        "Black voters back senator",
        "Town welcomes refugees",
        "Māori leaders meet minister",
    ],
    "people of one national origin": ["Haitians settle in Ohio", "Polish workers head home"],
}


@pytest.mark.parametrize("case", [str, str.upper, str.title, str.lower])
@pytest.mark.parametrize("topic", SENSITIVE_HEADLINES)
def test_sensitive_topics_are_detected_case_insensitively(topic, case):
    found = {
        text: find_sensitive_topic(parse_plain(case(text))) for text in SENSITIVE_HEADLINES[topic]
    }
    assert {text: it and it.name for text, it in found.items()} == dict.fromkeys(found, topic)


@pytest.mark.parametrize(
    "headline",
    [
        "Scientists Publish Cheese Slogan",
        "Trade war rattles markets",
        "Senate minority leader vows to kill the bill",
        "Telescope spots black hole",
        "Shoppers queue for Black Friday",
        "Americans spend more on Italian wine",
        "Firm sells 1,200 cars on May 5, 2020",
        "Diet skills studied by therapists in Essex",
        "100-year-old bridge reopens",
        "Striker, 27, signs for Leeds",
    ],
)
def test_non_sensitive_headline_is_accepted(headline):
    assert find_sensitive_topic(parse_plain(headline)) is None


@pytest.mark.parametrize(
    "headline",
    ["Police search for missing girl, 9, near <river/>", "Storm <kill/>s two", "Storm kills two"],
)
def test_sensitive_topic_is_rejected_unless_candidates_are_given(headline):
    scorer = Scorer("fast")
    with pytest.raises(SensitiveTopicError, match=r"about (children \('girl'\)|death \('kills'\))"):
        scorer.suggest(headline)
    assert {s.edit for s in scorer.suggest(headline, ["lake", "town"])} == {"lake", "town"}


def test_topic_patterns_are_well_formed():
    word = r"(?:[a-z0-9]+(?:/[a-z]+)*\*?|\*)"
    cue = re.compile(rf"(?!\*){word}(?:[-|]{word})*")
    paths = (BUNDLED_MODELS_DIR.parent / "suggest/data/topics").glob("*.txt")
    cues = [entry for path in paths for entry in read_word_list(f"topics/{path.stem}")]
    assert len(cues) > 1000
    assert [entry for entry in cues if not cue.fullmatch(entry)] == []


@needs_real_data
def test_three_quarters_of_the_dev_headlines_pass():
    rows = read_csv((SHARED / "humicroedit/subtask-1/dev.csv").read_bytes())
    headlines = {parse_plain(row["original"]) for row in rows}
    passed = [headline for headline in headlines if find_sensitive_topic(headline) is None]
    assert len(passed) >= 0.75 * len(headlines) > 0
