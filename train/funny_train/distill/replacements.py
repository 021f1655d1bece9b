"""Builds the candidate replacements of synthetic rows: words, names, phrases and typos."""

import json
import math
import random
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from funny_runtime.model.directory import TOKENIZER_FILENAME, ModelDirectory
from funny_runtime.suggest.inflection import VERB_FORMS, Form, inflect_word
from funny_runtime.suggest.lexicon import load_lexicon
from funny_runtime.tokenization.wordpiece import WordPiece
from funny_train.data.resources import load_corpus
from funny_train.distill.junk import FUNCTION_WORDS

type WordWeights = Mapping[str, float]

_FORMS_BY_PART_OF_SPEECH: dict[str, tuple[Form, ...]] = {
    "n": ("noun", "plural"),
    "v": tuple(VERB_FORMS),
    "a": ("adjective",),
    "r": ("adverb",),
}
_CONCRETE_CATEGORIES = ("food", "animal", "body", "artifact", "person", "substance", "consumption")
_CONCRETE_WEIGHT = 3.0
_LEXICON_WEIGHT = 5.0
# WordNet is mostly rare words. A word with few WordPiece tokens is probably a common one.
_WEIGHT_BY_TOKEN_COUNT = {1: 1.0, 2: 0.25}
_RARE_WEIGHT = 0.04
_BERT_VOCABULARY_SIZE = 30_522

# Capitalized words in a headline that is not in Title Case.
_NAME_PATTERN = re.compile(r"(?<=[a-z]{3} )[A-Z][a-z]+(?: [A-Z][a-z]+){0,2}(?= [a-z]{4})")
_CLOSED_CLASSES = {
    "determiner": "a a a a an the the the the his his her my my your their our some two another",
    "preposition": "of of of of in in on on with with for from at to without about and and",
    "degree": "very really slightly too extremely super extra",
}
# Each capitalized word names a word class.
_PHRASE_PATTERNS = (
    "DETERMINER NOUN", "ADJECTIVE NOUN", "ADJECTIVE PLURAL", "DETERMINER ADJECTIVE NOUN",
    "DETERMINER ADJECTIVE PLURAL", "DETERMINER DEGREE ADJECTIVE NOUN", "DEGREE ADJECTIVE PLURAL",
    "DETERMINER ADJECTIVE NOUN NOUN", "DETERMINER NOUN NOUN", "DETERMINER COMPOUND",
    "ADJECTIVE COMPOUND", "ADJECTIVE COMPOUND", "DETERMINER ADJECTIVE COMPOUND", "COMPOUND NOUN",
    "COMPOUND PLURAL", "NOUN COMPOUND", "COMPOUND COMPOUND", "ADJECTIVE COMPOUND NOUN",
    "DETERMINER COMPOUND NOUN", "ADJECTIVE NOUN PLURAL", "ADJECTIVE ADJECTIVE NOUN",
    "NOUN PREPOSITION PLURAL", "DETERMINER NOUN of PLURAL",
    "DETERMINER NOUN PREPOSITION ADJECTIVE PLURAL", "PLURAL PREPOSITION DETERMINER NOUN",
    "NOUN PREPOSITION COMPOUND", "NAME's NOUN", "NAME's ADJECTIVE NOUN",
    "DETERMINER NOUN's COMPOUND", "DETERMINER NAME COMPOUND", "DETERMINER NAME NOUN",
    "NAME COMPOUND", "NAME the NOUN", "NAME NOUN PLURAL", "GERUND DETERMINER NOUN",
    "GERUND PREPOSITION DETERMINER NOUN", "GERUND ADJECTIVE PLURAL",
    "VERB DETERMINER ADJECTIVE NOUN", "PRESENT PREPOSITION DETERMINER NOUN",
    "PAST DETERMINER COMPOUND", "NOUN GERUND NOUN", "ADVERB PRESENT PLURAL",
)  # fmt: skip
_NEOLOGISM_SUFFIXES = (
    "ship",
    "gate",
    "zilla",
    "ify",
    "ness",
    "ism",
    "ocracy",
    "fest",
    "y",
    "ageddon",
)


class Vocabulary:
    """WordNet's and the lexicon's entries by word class, weighted towards common, concrete ones."""

    def __init__(self, headlines: Sequence[str]) -> None:
        self.classes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._sentences = list(headlines)
        self._add_wordnet()
        for word in load_lexicon():
            word_class = "noun" if word.form == "mass" else word.form
            self.classes[word_class][word.text] += _LEXICON_WEIGHT
        names = Counter(name for line in headlines for name in _NAME_PATTERN.findall(line))
        for name, count in names.items():
            self.classes["name"][name] += math.sqrt(count)

    def get_single_words(self) -> WordWeights:
        """Return the entries of every class that are one word."""
        weights: dict[str, float] = defaultdict(float)
        for words in self.classes.values():
            for word in (word for word in words if " " not in word):
                weights[word] += words[word]
        return weights

    def generate_phrases(self, people: Sequence[str], count: int, rng: random.Random) -> list[str]:
        """Generate phrases: n-grams, n-grams that end in a word of `people`, and patterns."""
        samplers = {name.upper(): _create_sampler(self.classes[name], rng) for name in self.classes}
        for name, words in _CLOSED_CLASSES.items():
            samplers[name.upper()] = _create_sampler(Counter(words.split()), rng)

        def fill_pattern() -> str:
            pattern = rng.choice(_PHRASE_PATTERNS)
            phrase = re.sub("[A-Z]+", lambda m: samplers.get(m[0], samplers["NOUN"])(), pattern)
            return re.sub(r"^an? (?=(.))", lambda m: "an " if m[1] in "aeiou" else "a ", phrase)

        def sample_ngram() -> str:
            words = rng.choice(self._sentences).split()
            start = rng.randrange(len(words))
            ngram = words[start : start + rng.choice((2, 3, 3, 4, 4, 5))]
            if rng.random() < 0.3:
                ngram[-1] = rng.choice(people)
            is_phrase = len(ngram) > 1 and ngram[-1].lower() not in FUNCTION_WORDS
            return " ".join(ngram) if is_phrase and "".join(ngram).isalpha() else fill_pattern()

        return [sample_ngram() if rng.random() < 0.6 else fill_pattern() for _ in range(count)]

    def _add_wordnet(self) -> None:
        tokenize = _load_bert_tokenizer()
        entries: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        for synset in load_corpus("wordnet").all_synsets():
            self._sentences += filter(None, [synset.definition().strip(), *synset.examples()])
            for lemma in synset.lemmas():
                key = lemma.name().replace("_", " "), synset.pos().replace("s", "a")
                entries[key].append((lemma.count(), synset.lexname()))
        for (text, part_of_speech), senses in entries.items():
            word_count = text.count(" ") + 1
            if not text.replace(" ", "").isalpha() or len(text) < 3 or word_count > 4:
                continue
            use_count = sum(count for count, _ in senses)
            weight = 1 + math.log1p(use_count) / 2
            if not use_count:
                token_count = len(tokenize(text)) - word_count + 1
                weight *= _WEIGHT_BY_TOKEN_COUNT.get(token_count, _RARE_WEIGHT)
            if text[0].isupper():
                self.classes["name"][text] += weight
                continue
            if any(category.endswith(_CONCRETE_CATEGORIES) for _, category in senses):
                weight *= _CONCRETE_WEIGHT
            if word_count > 1:
                self.classes["compound" if part_of_speech == "n" else "idiom"][text] += weight
                continue
            forms = _FORMS_BY_PART_OF_SPEECH[part_of_speech]
            for form in forms[:1] if text.endswith("s") else forms:  # It may already be a plural.
                self.classes[form][inflect_word(text, form)] += weight / len(forms) ** 0.3


def add_typo(word: str, rng: random.Random) -> str:
    """Drop, double, swap or change one letter of `word`, though not the first."""
    if len(word) < 5 or not word.isalpha():
        return word
    index = rng.randrange(1, len(word) - 1)
    first, second = word[index], word[index + 1]
    other = rng.choice(string.ascii_lowercase)
    typo = rng.choice((second, first + first + second, second + first, other + second))
    return word[:index] + typo + word[index + 2 :]


def generate_neologism(words: Sequence[str], rng: random.Random) -> str:
    """Add a suffix to one of `words`, or join two of them."""
    first, second = rng.choices(words, k=2)
    suffix = rng.choice(_NEOLOGISM_SUFFIXES)
    return first + rng.choice((suffix, suffix, second.lower(), f"-{second}"))


def _load_bert_tokenizer() -> WordPiece:
    """Load `default`'s tokenizer without added words, so that rows do not depend on a release."""
    config = json.loads(ModelDirectory("default").read(TOKENIZER_FILENAME))
    vocabulary = config["model"]["vocab"].items()
    config["model"]["vocab"] = {
        text: id_ for text, id_ in vocabulary if id_ < _BERT_VOCABULARY_SIZE
    }
    return WordPiece(config)


def _create_sampler(weights: WordWeights, rng: random.Random) -> Callable[[], str]:
    words, cumulative_weights = list(weights), list(accumulate(weights.values()))
    return lambda: rng.choices(words, cum_weights=cumulative_weights)[0]
