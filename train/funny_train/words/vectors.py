"""The vocabulary and word vectors of the word-level families."""

import json
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from funny_runtime import FunnyError, InputError
from funny_runtime.model.directory import TOKENIZER_FILENAME
from funny_runtime.tables.readers.decoding import open_bytes, read_lines
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import InputEncoder
from funny_runtime.tokenization.word_tokenizer import WordTokenizer
from funny_train.data.resources import find_glove_path
from funny_train.recipe import WordRecipe
from funny_train.words.compile import compile_tokenizer_config

GENSIM_INSTALL_COMMAND = (
    "micromamba create -y -p ./word2vec-env -c conda-forge python=3.14 gensim pip"
    " && micromamba run -p ./word2vec-env pip install '.[train]'"
)

Vectors = NDArray[np.float32]


class Vocabulary(NamedTuple):
    """A model's words and their vectors. A word without a vector has a row of zeros.

    Id 0 is the unknown word. The training words follow, most frequent first, then `extra_words`.
    """

    encoder: InputEncoder
    vectors: Vectors
    training_word_count: int
    metadata: dict[str, Any]


def fit_vocabulary(recipe: WordRecipe, edits: Sequence[Edit], directory: Path) -> Vocabulary:
    """Select the words and their vectors, and write the tokenizer to `directory`."""
    edits = [edit.remove_decoration() for edit in edits]
    config = compile_tokenizer_config(recipe, edits)
    split = WordTokenizer(config).split_words
    sentences = [split(e.before) + split(e.replacement) + split(e.after) for e in edits]
    uses_sentence = "edited" in recipe.template or recipe.vectors == "word2vec"
    counts: Counter[str] = Counter()
    for edit, sentence in zip(edits, sentences, strict=True):
        counts.update(sentence if uses_sentence else split(edit.replacement))
        if "replaced" in recipe.template or "original" in recipe.template:
            counts.update(split(edit.replaced))
    words = [word for word, count in counts.most_common() if count >= recipe.min_count]

    embeddings: dict[str, Vectors] = {}
    if recipe.vectors == "glove":
        embeddings = _read_glove(find_glove_path(), set(words), recipe.extra_words)
    elif recipe.vectors == "word2vec":
        embeddings = _train_word2vec(recipe, sentences)
        words = [word for word in words if word in embeddings]
    if not words or (recipe.vectors != "none" and not embeddings):
        raise InputError(
            f"the vocabulary is empty with min_count={recipe.min_count} and "
            f"vectors={recipe.vectors!r}; lower min_count or add training rows"
        )
    if recipe.whiten_vectors and embeddings:
        embeddings = _whiten_vectors(embeddings)
    config["vocabulary"] = list(dict.fromkeys([*words, *embeddings]))
    (directory / TOKENIZER_FILENAME).write_text(json.dumps(config), "utf-8")

    zeros = np.zeros(len(next(iter(embeddings.values()), ())), np.float32)
    vectors = np.stack([zeros, *(embeddings.get(word, zeros) for word in config["vocabulary"])])
    metadata: dict[str, Any] = {"training_words": len(words)}
    if recipe.vectors == "glove":
        metadata["glove_coverage"] = sum(word in embeddings for word in words) / len(words)
    encoder = load_word_encoder(recipe, directory, len(vectors))
    return Vocabulary(encoder, vectors, len(words), metadata)


def load_tokenizer_config(directory: Path) -> dict[str, Any]:
    """Read the tokenizer configuration that `fit_vocabulary` wrote."""
    return dict(json.loads((directory / TOKENIZER_FILENAME).read_bytes()))


def load_word_encoder(recipe: WordRecipe, directory: Path, vector_count: int) -> InputEncoder:
    """Load a run's input encoder, which must have `vector_count` word ids."""
    config = load_tokenizer_config(directory)
    if (id_count := len(config["vocabulary"]) + 1) != vector_count:
        raise ValueError(f"{TOKENIZER_FILENAME} has {id_count} word ids, expected {vector_count}")
    return InputEncoder(WordTokenizer(config), recipe.template, recipe.max_tokens)


def _whiten_vectors(embeddings: dict[str, Vectors]) -> dict[str, Vectors]:
    """Apply PCA whitening, and then L2-normalize each vector."""
    vectors = np.stack(list(embeddings.values()))
    whitened = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False).U
    norms = np.linalg.norm(whitened, axis=1, keepdims=True)
    return dict(zip(embeddings, whitened / np.where(norms > 0, norms, 1), strict=True))


def _read_glove(path: Path, words: set[str], extra_word_count: int) -> dict[str, Vectors]:
    """Read the vectors of `words` and of the first `extra_word_count` lines. Skip any header."""
    vectors = {}
    with open_bytes(path) as file:
        try:
            for line_index, line in enumerate(read_lines(file)):
                word, _, values = line.strip().partition(" ")
                if " " in values and (line_index < extra_word_count or word in words):
                    vectors[word] = np.array(values.split(), np.float32)
            if len(sizes := {len(vector) for vector in vectors.values()}) > 1:
                raise ValueError(f"expected one vector size, got {sorted(sizes)}")
        except ValueError as error:
            raise InputError(f"{path} is not a text file of word vectors: {error}") from None
    return vectors


def _train_word2vec(recipe: WordRecipe, sentences: list[list[str]]) -> dict[str, Vectors]:
    if not find_spec("gensim"):
        raise FunnyError(
            "vectors='word2vec' requires gensim. For Python 3.14 it is on conda-forge and not on "
            f"PyPI; in the project's directory run: {GENSIM_INSTALL_COMMAND}"
        )
    from gensim.models import Word2Vec

    model = Word2Vec(
        vector_size=recipe.vector_size,
        window=recipe.window,
        min_count=recipe.min_count,
        sg=int(recipe.skip_gram),
        hs=int(recipe.hierarchical_softmax),
        seed=recipe.seed,
        workers=1,  # More than one worker is nondeterministic.
    )
    model.build_vocab(sentences)
    if len(model.wv):
        model.train(sentences, total_examples=len(sentences), epochs=recipe.word2vec_epochs)
    return {word: model.wv[word] for word in model.wv.index_to_key}
