import json

import pytest

from funny_runtime.tokenization.huggingface import HuggingFaceTokenizer

tokenizers = pytest.importorskip("tokenizers")
TEXTS = ["Mayor fixes roads", " the city's plan", "a </s> b <pad>", "café 2,000", "plan " * 30]
SPECIAL = ["<pad>", "</s>", "<unk>"]


@pytest.mark.parametrize("class_name", ["ByteLevelBPETokenizer", "SentencePieceUnigramTokenizer"])
def test_tokenizer_ignores_padding_truncation_and_special_tokens(class_name):
    reference = getattr(tokenizers, class_name)()
    unknown = {"unk_token": "<unk>"} if "Unigram" in class_name else {}
    reference.train_from_iterator(
        TEXTS, 300, show_progress=False, special_tokens=SPECIAL, **unknown
    )
    plain_texts = [text for text in TEXTS if "<" not in text]
    expected = [reference.encode(text).ids for text in plain_texts]
    reference.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 1)]
    )
    reference.enable_padding(length=64)
    reference.enable_truncation(4)

    tokenizer = HuggingFaceTokenizer(json.loads(reference.to_str()))
    assert list(map(tokenizer, plain_texts)) == expected
    assert {0, 1}.isdisjoint(tokenizer("a </s> b <pad>"))
    assert (tokenizer(""), tokenizer("  "), tokenizer.unknown) == ([], [], 2)
    assert tokenizer("a\ud800") == tokenizer("a?")
