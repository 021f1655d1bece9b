import json
import tomllib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from funny_export.model_card import render_model_card
from funny_train.data.attribution import ENCODER_LICENCES, SOURCES
from funny_train.recipe import list_builtin_recipes, load_recipe, serialize_recipe
from funny_train.words.sources import list_required_resources
from helpers import ROOT

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def make_manifest(name="minilm", sources=("humicroedit",), **changes):
    recipe = load_recipe(name)
    return {
        "family": recipe.family,
        "precision": "fp32",
        "limits": {"characters": 1000, "tokens": 128},
        "recipe": serialize_recipe(recipe) | changes,
        "data": {"train_rows": 10, "sources": [*sources, *list_required_resources(recipe)]},
        "facts": {},
        "dev": {"rows": 5, "rmse": 0.5, "slope": None},
    }


def find_credited_sources(card):
    return {key for key, source in SOURCES.items() if source.link and f"[{source.title}]" in card}


@pytest.mark.parametrize(
    ("name", "resources"),
    [
        ("minilm", set()),
        ("paper-tfidf-ridge", {"spacy-rules"}),
        ("paper-word2vec-ridge", {"spacy-rules", "spacy-pipeline"}),
        ("paper-bilstm", {"spacy-rules", "glove", "wordnet", "nltk-stop-words"}),
    ],
)
def test_card_credits_exactly_the_sources_used(name, resources):
    card = render_model_card(make_manifest(name))
    assert find_credited_sources(card) == {"humicroedit", *resources}
    for key in find_credited_sources(card):
        assert f"({SOURCES[key].link}) | {SOURCES[key].credit} | {SOURCES[key].licence}" in card
    assert "are under Apache-2.0" in card
    assert find_credited_sources(render_model_card(make_manifest(name, ["own"]))) == resources


def test_builtin_encoders_have_licence_and_pinned_revision():
    recipes = [load_recipe(name) for name in list_builtin_recipes()]
    transformers = [recipe for recipe in recipes if recipe.family == "transformer"]
    assert {recipe.encoder for recipe in transformers} <= set(ENCODER_LICENCES)
    assert [recipe.name for recipe in transformers if not recipe.revision] == []
    card = render_model_card(make_manifest("paper-bert"))
    assert f"revision {load_recipe('paper-bert').revision} | Apache-2.0" in card


def test_student_card_states_origin_of_labels():
    plain = render_model_card(make_manifest())
    student = make_manifest(sources=["allsides"], teachers={"large": [0, 9]})
    assert "model-labelled" in render_model_card(student)
    assert find_credited_sources(render_model_card(student)) == {"allsides"}
    assert "assumed" not in render_model_card(student)
    student["recipe"]["junk_rows"] = 5
    card = render_model_card(student | {"outputs": ["score", "fit"]})
    for phrase in ("model-labelled", "assumed, not judged", "`fit`"):
        assert phrase in card
        assert phrase not in plain


def test_student_card_describes_sensitive_output_and_synthetic_rows():
    settings = {"teachers": ["large", "best"], "synthetic_rows": 2_000_000, "layers": [0, 1, 3]}
    settings |= {"start_from": "sha256:" + "ab" * 32, "sensitive_from": "topics"}
    card = render_model_card(make_manifest(**settings) | {"outputs": ["score", "sensitive"]})
    text = " ".join(card.split())
    assert "outputs `sensitive`" in text
    assert "The labels behind it are model-labelled" in text
    assert "2,000,000 model-labelled rows" in text
    assert "Its teachers: large, best." in text
    assert "from the predictions of topics." in text
    assert f"an earlier model, whose manifest has the hash {'ab' * 8}." in text
    assert "`sensitive`" not in render_model_card(make_manifest())


def test_blend_card_lists_members():
    members = [{"folder": "one", "weight": 0.25}, {"folder": "two", "weight": 0.75}]
    blend = {"family": "blend", "members": members, "intercept": -0.1, "recipe": {"name": "both"}}
    card = render_model_card(make_manifest() | blend)
    assert "| one | 0.2500 |\n| two | 0.7500 |" in card
    assert "-0.1000 plus" in card
    assert find_credited_sources(card) == {"humicroedit"}


def test_tuned_card_does_not_describe_ratings_as_dev():
    tuning = {"rows": 300, "sources": ["own"], "level": "head", "rmse_before": 1, "rmse_after": 0.5}
    card = render_model_card(make_manifest() | {"tunings": [tuning]})
    assert "| 300 | head | 1.0000 | 0.5000 |" in card
    assert "Rated headlines" in card
    assert "on dev" not in card


@pytest.mark.parametrize("family", ["ridge", "bilstm", "transformer"])
def test_card_renders_release_0_1_manifest(family):
    path = ROOT / "tests/stored_models/1" / family / "manifest.json"
    card = render_model_card(json.loads(path.read_bytes()))
    assert ("spacy-rules" in find_credited_sources(card)) == (family != "transformer")
    assert "Rated headlines" in card


def parse_structure(card):
    tokens = MARKDOWN.parse(card)
    return [(token.type, [child.type for child in token.children or []]) for token in tokens]


@given(st.text("<>/&#;`*_[]()|~!\\\n\r -=:.aw1\x1b\x00\x85"))
@example("<script>alert(1)</script>\n```\n# Title\n![x](https://example.com/x) www.example.com")
def test_recipe_text_is_escaped(text):
    def make_manifest_with_text(value):
        changes = {"description": value, "encoder": value, "revision": value}
        changes |= {"sensitive_from": value, "start_from": value}
        return make_manifest(teachers=[value], **changes)

    manifest, reference = make_manifest_with_text(f"a{text}"), make_manifest_with_text("a")
    manifest["recipe"]["name"] = f"a{text}"
    card = render_model_card(manifest)
    assert parse_structure(card) == parse_structure(render_model_card(reference))
    assert not set(card) & set("<\x1b\x00\x85")
    [fence] = [token for token in MARKDOWN.parse(card) if token.type == "fence"]
    assert tomllib.loads(fence.content) == manifest["recipe"]
