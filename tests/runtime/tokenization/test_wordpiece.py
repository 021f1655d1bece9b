import json
import random

import pytest

from funny_runtime.model.directory import TOKENIZER_FILENAME, ModelDirectory
from funny_runtime.tokenization.wordpiece import WordPiece
from helpers import load_real_headlines, needs_real_data

tokenizers = pytest.importorskip("tokenizers")
DEFAULT_CONFIG = json.loads(ModelDirectory("default").read(TOKENIZER_FILENAME))
VOCABULARY = DEFAULT_CONFIG.get("model", {}).get("vocab") or {
    piece: index for index, piece in enumerate(DEFAULT_CONFIG["pieces"])
}


def create_reference(vocabulary=VOCABULARY, **normalizer_options):
    reference = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    reference.normalizer = tokenizers.normalizers.BertNormalizer(**normalizer_options)
    reference.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    return reference


def assert_same_ids(texts, lowercase=True):
    reference = create_reference(lowercase=lowercase)
    tokenizer = WordPiece(json.loads(reference.to_str()))
    assert [text for text in texts if tokenizer(text) != reference.encode(text).ids] == []


@pytest.mark.parametrize("lowercase", [True, False])
def test_wordpiece_matches_reference_on_random_unicode(lowercase):
    rng = random.Random(0)
    ranges = [(32, 127)] * 8 + [(0, 0x250), (0x300, 0x500), (0x500, 0xD800), (0xE000, 0x30000)]
    texts = [
        "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randrange(16)))
        for _ in range(10_000)
    ]
    assert_same_ids(texts, lowercase)


def test_wordpiece_matches_reference_on_basic_plane():
    assert_same_ids([f"a{chr(c)}b" for c in range(0x10000) if not 0xD800 <= c < 0xE000])


def test_wordpiece_matches_reference_on_edge_cases():
    assert_same_ids(["ΟΔΟΣ", "İstanbul", "a" * 100, "a" * 101, "##ing", "...", "x_y", "北京市", ""])


def test_wordpiece_treats_typed_special_token_as_text():
    assert WordPiece(DEFAULT_CONFIG)("[SEP]") == [VOCABULARY[piece] for piece in ("[", "sep", "]")]


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("strip_accents", [True, False])
def test_wordpiece_reads_both_file_formats(lowercase, strip_accents):
    pieces = ["[UNK]", "cafe", "café", "Cafe", "Café", "##s"]
    options = {"lowercase": lowercase, "strip_accents": strip_accents}
    reference = create_reference({piece: index for index, piece in enumerate(pieces)}, **options)
    for config in (
        json.loads(reference.to_str()),
        {"pieces": pieces, "unknown": "[UNK]"} | options,
    ):
        assert WordPiece(config)("Cafés x") == reference.encode("Cafés x").ids


def test_wordpiece_rejects_unsupported_pipeline():
    config = json.loads(create_reference({"[UNK]": 0}).to_str())
    with pytest.raises(ValueError, match="BERT"):
        WordPiece(config | {"pre_tokenizer": {"type": "Whitespace"}})


@needs_real_data
def test_wordpiece_matches_reference_on_real_headlines():
    assert_same_ids(load_real_headlines())
