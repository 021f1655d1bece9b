"""The data sources of a run, each with the credit and the licence that its card states."""

from collections.abc import Iterable
from typing import NamedTuple


class Source(NamedTuple):
    """A data set or resource. `link` is empty for what the user supplied."""

    title: str
    credit: str
    licence: str
    link: str


HUMICROEDIT = "humicroedit"
OWN_RATINGS = "own"
CHAKRABORTY = "chakraborty"
ALLSIDES = "allsides"
NYT = "nyt"
SENSITIVE_LABELS = "sensitive-labels"
OWN_HEADLINES = "own-headlines"
UNRECORDED_HEADLINES = "unrecorded-headlines"
GLOVE = "glove"
WORDNET = "wordnet"
NLTK_STOP_WORDS = "nltk-stop-words"
SPACY_RULES = "spacy-rules"
SPACY_PIPELINE = "spacy-pipeline"

_USER_SUPPLIED = "Supplied by whoever trained the model"

# Run directories store these keys, so a key is never renamed or removed.
SOURCES = {
    HUMICROEDIT: Source(
        "SemEval-2020 Task 7 (Humicroedit and FunLines)",
        "Hossain, Krumm, Gamon and Kautz, 2020. Edited and graded by crowd workers and FunLines "
        "players",
        "CC BY 4.0, as third parties report it; the authors ask for a citation",
        "https://zenodo.org/records/3969509",
    ),
    OWN_RATINGS: Source("Rated headlines", _USER_SUPPLIED, "not recorded", ""),
    CHAKRABORTY: Source(
        "Plain news headlines",
        "Chakraborty, Paranjape, Kakarla and Ganguly, 2016",
        "MIT",
        "https://github.com/bhargaviparanjape/clickbait",
    ),
    ALLSIDES: Source(
        "AllSides headlines",
        "Baly, Da San Martino, Glass and Nakov, 2020",
        "Apache-2.0",
        "https://github.com/ramybaly/Article-Bias-Prediction",
    ),
    NYT: Source(
        "Headlines of 2020 to 2022",
        "Collected by Andrew Damico. The headlines are The New York Times'",
        "BSD-3-Clause, for the repository",
        "https://github.com/AndrewDamico/nlpnetworkanalysis",
    ),
    SENSITIVE_LABELS: Source(
        "Sensitive labels",
        "Model-labelled by this project; no person checked them",
        "Apache-2.0",
        "",
    ),
    OWN_HEADLINES: Source("Plain headlines", _USER_SUPPLIED, "not recorded", ""),
    UNRECORDED_HEADLINES: Source(
        "Plain headlines, if any were given",
        "Release 0.1 did not record them. Its stored teachers' scores are for those of "
        "Chakraborty, Paranjape, Kakarla and Ganguly, 2016",
        "MIT, for those",
        "https://github.com/bhargaviparanjape/clickbait",
    ),
    GLOVE: Source(
        "GloVe word vectors",
        "Pennington, Socher and Manning, 2014",
        "PDDL",
        "https://nlp.stanford.edu/projects/glove/",
    ),
    WORDNET: Source(
        "WordNet",
        "Princeton University",
        "WordNet licence",
        "https://wordnet.princeton.edu/license-and-commercial-use",
    ),
    NLTK_STOP_WORDS: Source(
        "NLTK's English stop words",
        "The NLTK project",
        "none stated for the list",
        "https://www.nltk.org/nltk_data/",
    ),
    SPACY_RULES: Source(
        "spaCy's rules for English", "Explosion", "MIT", "https://github.com/explosion/spaCy"
    ),
    SPACY_PIPELINE: Source(
        "spaCy's English pipeline", "Explosion", "MIT", "https://spacy.io/models/en"
    ),
}

# The built-in recipes' encoders, and the licence that each one's card on Hugging Face states.
ENCODER_LICENCES = {
    "google-bert/bert-base-uncased": "Apache-2.0",
    "google/flan-t5-base": "Apache-2.0",
    "intfloat/e5-large-v2": "MIT",
    "openai-community/gpt2": "MIT",
    "sentence-transformers/all-MiniLM-L6-v2": "Apache-2.0",
    "sentence-transformers/all-mpnet-base-v2": "Apache-2.0",
    "sentence-transformers/all-roberta-large-v1": "Apache-2.0",
    "sentence-transformers/gtr-t5-large": "Apache-2.0",
}


def sort_source_keys(keys: Iterable[str]) -> list[str]:
    """List each key once, in the order of `SOURCES`. An unknown key raises `ValueError`."""
    return sorted(set(keys), key=list(SOURCES).index)
