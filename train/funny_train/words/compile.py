"""Compiles spaCy's and NLTK's preprocessing into the configuration of a `WordTokenizer`."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from funny_runtime.suggest.inflection import VERB_FORMS, inflect_word
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.word_tokenizer import WordTokenizer
from funny_train.data.resources import load_corpus, load_spacy_pipeline
from funny_train.recipe import WordRecipe

_CONTRACTIONS = {
    "n't": "not",
    "'re": "are",
    "'ve": "have",
    "'ll": "will",
    "'d": "would",
    "'m": "am",
    "'s": "",
    "ca": "can",
    "wo": "will",
}
_MAX_ENTITY_WORDS = 5


def load_spacy_rules() -> dict[str, Any]:
    """Return spaCy's English tokenization rules, which require no downloaded pipeline."""
    import spacy
    from spacy.attrs import ORTH

    tokenizer: Any = spacy.blank("en").tokenizer
    return {
        "prefix": tokenizer.prefix_search.__self__.pattern,
        "suffix": tokenizer.suffix_search.__self__.pattern,
        "infix": tokenizer.infix_finditer.__self__.pattern,
        "url": tokenizer.url_match.__self__.pattern,
        "specials": {text: [t[ORTH] for t in tokens] for text, tokens in tokenizer.rules.items()},
    }


def compile_tokenizer_config(recipe: WordRecipe, edits: Sequence[Edit]) -> dict[str, Any]:
    """Return a word tokenizer's configuration for the training `edits`, without a vocabulary."""
    stop_words = _load_stop_words(recipe.stop_words)
    config: dict[str, Any] = {
        "splitter": load_spacy_rules(),
        "keep": recipe.keep,
        "expansions": _CONTRACTIONS if recipe.keep == "letters" else {},
        "names": [],
        "phrases": [],
        "stop_words": sorted(stop_words),
        "reductions": {},
        "vocabulary": [],
    }
    if recipe.keep_names or recipe.merge_entities:
        names, entities = _find_names_and_entities(tuple(sorted({e.original for e in edits})))
        if recipe.keep_names:
            config["names"] = [n for n in names if n.isupper() or n.lower() not in stop_words]
        if recipe.merge_entities:
            entity_words = map(WordTokenizer(config).clean_words, entities)
            config["phrases"] = sorted(
                {" ".join(words) for words in entity_words if 1 < len(words) <= _MAX_ENTITY_WORDS}
            )
    if recipe.reduce != "none":
        split_words = WordTokenizer(config).split_words
        words = {w for edit in edits for text in edit for w in split_words(text) if w.islower()}
        config["reductions"] = _map_words_to_base_forms(recipe.reduce, words)
    return config


def _load_stop_words(source: str) -> set[str]:
    if source == "spacy":
        from spacy.lang.en.stop_words import STOP_WORDS

        return set(STOP_WORDS)
    return set(load_corpus("stopwords").words("english")) if source == "nltk" else set()


@lru_cache(1)  # Every trial of a search passes the same headlines.
def _find_names_and_entities(headlines: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the words that are usually proper nouns or acronyms, and the named entities."""
    name_counts: Counter[str] = Counter()
    word_counts: Counter[str] = Counter()
    entities = set()
    for document in load_spacy_pipeline().pipe(headlines):
        entities |= {entity.text for entity in document.ents}
        # spaCy tags most words of a title-case headline as proper nouns.
        is_title_case = sum(token.is_title for token in document) > 0.6 * len(document)
        for token in [] if is_title_case else document:
            word = token.text.replace(".", "")
            word_counts[word.lower()] += 1
            is_name = token.pos_ == "PROPN" or word[1:].isupper()
            name_counts[word] += is_name and not word.islower()
    names = [word for word, count in name_counts.items() if 2 * count > word_counts[word.lower()]]
    return sorted(names), sorted(entities)


def _map_words_to_base_forms(method: str, training_words: set[str]) -> dict[str, str]:
    """Map each English word to its `lemma` or `stem`, if a training word has the same one."""
    from nltk.stem import PorterStemmer, WordNetLemmatizer

    wordnet = load_corpus("wordnet")
    reduce = WordNetLemmatizer().lemmatize if method == "lemma" else PorterStemmer().stem
    targets = set(map(reduce, training_words))
    lemmas = {w for w in wordnet.all_lemma_names() if w.isalpha() and reduce(w) in targets}
    words = training_words | lemmas
    words |= {inflect_word(word, form) for word in words for form in VERB_FORMS}
    words |= {line.split()[0] for line in wordnet.raw("noun.exc").splitlines()}  # Irregular nouns.
    base_forms = {word: reduce(word) for word in sorted(words)}
    return {word: base for word, base in base_forms.items() if base != word and base in targets}
