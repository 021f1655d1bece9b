"""The external resources that a word-level recipe requires."""

from funny_train.data import attribution
from funny_train.recipe import Recipe, WordRecipe


def list_required_resources(recipe: Recipe) -> list[str]:
    """Return the source keys of the rules, word lists and vectors that `recipe` uses."""
    if not isinstance(recipe, WordRecipe):
        return []
    usage = {
        attribution.GLOVE: recipe.vectors == "glove",
        attribution.WORDNET: recipe.reduce != "none",
        attribution.NLTK_STOP_WORDS: recipe.stop_words == "nltk",
        attribution.SPACY_RULES: True,
        attribution.SPACY_PIPELINE: recipe.keep_names or recipe.merge_entities,
    }
    return [key for key, is_used in usage.items() if is_used]
