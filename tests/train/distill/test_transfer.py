import dataclasses
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import factories
from funny_runtime import InputError
from funny_runtime.suggest.lexicon import list_lexicon_words
from funny_runtime.text.edits import parse_edit
from funny_train.data.dataset import get_edits, get_headline_key
from funny_train.data.sensitive import SensitiveLabels
from funny_train.distill import transfer
from funny_train.distill.junk import generate_junk_edits
from funny_train.distill.rows import RowEncoder, StringTable
from funny_train.distill.transfer import TransferSet, create_fit_labels
from funny_train.neural import hub
from funny_train.neural.network import pad_batch
from funny_train.recipe import validate_recipe


@pytest.fixture
def generate_edits(resources, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "SHARD_SIZE", 1024)

    def generate_edits(data, headline_sets, seed=0, labels=None):
        settings = {"teachers": ["large"], "synthetic_rows": 3000, "seed": seed}
        recipe = validate_recipe({"family": "ridge", "name": "student"} | settings)
        rows = TransferSet(recipe, data, headline_sets, tmp_path, labels)
        shards = {index: rows.get_shard(index) for index in reversed(range(rows.shard_count))}
        return [edit for index in sorted(shards) for edit in rows.table.decode_rows(shards[index])]

    return generate_edits


def test_transfer_set_is_seeded_and_has_requested_size(generate_edits, data, headline_sets):
    edits = generate_edits(data, headline_sets)
    assert len(edits) == 3000
    assert len(set(edits)) > 2000
    assert set(get_edits(data.train)) < set(edits)
    assert set(headline_sets["own-headlines"]) <= {edit.original for edit in edits}
    assert generate_edits(data, headline_sets) == edits
    assert generate_edits(data, headline_sets, seed=1) != edits


def test_transfer_set_has_phrases_and_spliced_headlines(generate_edits, data, headline_sets):
    headline_sets["own-headlines"] += ["Ferry docks in Oslo", "Snow falls in Cairo"]
    edits = generate_edits(data, headline_sets)
    word_counts = Counter(len(edit.replacement.split()) for edit in edits)
    assert all(word_counts[count] for count in range(1, 6))
    assert any(e.original.startswith("Ferry") and "New York" in e.original for e in edits)


def test_transfer_set_excludes_held_out_headlines_and_near_copies(generate_edits, data):
    prefix = "Harbour crane lifts stranded ferry clear of the rocks"
    test = [parse_edit(f"{prefix} at <dawn/>", "brunch"), parse_edit("Otters <win/> vote", "eat")]
    data = dataclasses.replace(data, test=list(enumerate(test)))
    lines = [f"{prefix}, crew says", "OTTERS WIN VOTE!", "Walrusâ€™s plan divides flooded town"]
    lines += [edit.original.upper() for edit in get_edits(data.dev)]
    edits = generate_edits(data, {"own-headlines": lines})
    assert not [e for e in edits if any(w in e.original for w in ("Harbour", "OTTERS", "Walrus"))]
    assert not set(map(get_headline_key, edits)) & set(map(get_headline_key, get_edits(data.dev)))


def test_transfer_set_excludes_held_out_sensitive_headline_from_training_rows(generate_edits, data):
    edit = parse_edit("Walrus <wins/> regatta", "eats")
    data = dataclasses.replace(data, train=[*data.train, data.train[0]._replace(edit=edit)])
    assert edit in generate_edits(data, {})
    edits = generate_edits(data, {}, labels=SensitiveLabels({}, {edit: 1.0}))
    assert not [e for e in edits if "Walrus" in e.original]


def test_fit_labels_keep_word_and_slot_frequencies(data):
    labels = create_fit_labels(data)
    people, shuffled = ([e for e in labels if labels[e] == label] for label in (1, 0))
    assert set(people) == set(get_edits(data.train))
    assert 0.7 * len(people) < len(shuffled) <= len(people)
    for get_part in (lambda edit: edit.replacement, lambda edit: edit.marked):
        assert Counter(map(get_part, shuffled)) <= Counter(map(get_part, get_edits(data.train)))


@pytest.fixture(scope="module", params=["bert", "roberta", "t5"])
def input_encoder(request, tmp_path_factory):
    directory = factories.make_encoder(tmp_path_factory.mktemp(request.param), request.param)
    template = ["edited", "sep", "replaced", "sep", "original", "edit"]
    settings = factories.transformer_settings(directory, template=template, max_tokens=500)
    return hub.create_input_encoder(validate_recipe(settings), hub.load_tokenizer(directory))


WORDS = st.sampled_from([*factories.WORDS, " ", " ", " ", "-", ",", "'s", "(", "é", "😂", "zq"])
TEXTS = st.lists(WORDS, max_size=8).map("".join)


@settings(max_examples=40)
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=4))
def test_row_encoder_matches_runtime_encoder(input_encoder, texts):
    edits = [parse_edit("Mayor fixes <roads/>", "toupee")]
    for before, replacement, after in texts:
        try:
            edits.append(parse_edit(f"{before}<plan/>{after}", replacement))
        except InputError:
            continue
    table = StringTable()
    rows = table.encode_edits(edits)
    encoder = RowEncoder(input_encoder, table)
    expected = pad_batch(list(map(input_encoder.encode, edits)))
    assert [t.tolist() for t in encoder.encode(rows)[0]] == [t.tolist() for t in expected]
    assert encoder.count_tokens(rows).tolist() == expected.attention_mask.sum(1).tolist()
    assert table.decode_rows(rows) == [edit.remove_decoration() for edit in edits]


def test_junk_is_seeded_and_keeps_slot():
    slots = [parse_edit("Mayor fixes <roads/>", word) for word in list_lexicon_words()[:3000]]
    junk = generate_junk_edits(slots, random.Random(0))
    assert junk == generate_junk_edits(slots, random.Random(0))
    assert len(set(junk)) > 2000
    assert all(edit.replacement and edit.marked == slots[0].marked for edit in junk)


def test_junk_includes_random_triples_of_people_words():
    words = {"gazebo", "kumquat", "ocelot", "zeppelin"}
    slots = [parse_edit("Mayor fixes <roads/>", word) for word in sorted(words)] * 500
    entries = [edit.replacement.split() for edit in generate_junk_edits(slots, random.Random(0))]
    random_word_entries = [
        entry for entry in entries if len(entry) == 3 and len(words & set(entry)) > 1
    ]
    assert len(random_word_entries) > 0.03 * len(entries)
