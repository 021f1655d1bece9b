"""Tiny encoders, resources and recipes, generated so that no test downloads anything."""

import random
import string
import zipfile

from helpers import DULL, ENDINGS, FUNNY, OBJECTS, SUBJECTS, VERBS, make_rows, write_csv

WORDS = sorted(
    {w.lower().strip(",") for text in SUBJECTS + VERBS + OBJECTS + ENDINGS for w in text.split()}
    | {*FUNNY, *DULL}
)
QUICK_SETTINGS = {
    "epochs": 4,
    "batch_size": 16,
    "learning_rate": 0.005,
    "embedding_learning_rate": 0.01,
}


def make_data(directory):
    rows = make_rows(400)
    headlines = sorted({row[1] for row in rows})
    dev, test = set(headlines[::6]), set(headlines[1::12])
    write_csv(directory / "train.csv", [r for r in rows if r[1] not in dev | test])
    write_csv(directory / "dev.csv", [r for r in rows if r[1] in dev])
    write_csv(
        directory / "test.csv", [r[:3] for r in rows if r[1] in test], ["id", "original", "edit"]
    )
    return directory


def make_encoder(directory, kind="bert", **configuration):
    import torch
    import transformers

    directory.mkdir(parents=True, exist_ok=True)
    letters = string.ascii_lowercase + string.digits
    pieces = [*letters, *string.punctuation, *(f"##{c}" for c in letters), *WORDS]
    vocabulary = directory / "vocab.txt"
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind in ("gpt2", "roberta"):
        from tokenizers import ByteLevelBPETokenizer

        trained = ByteLevelBPETokenizer()
        trained.train_from_iterator(
            [f" {word}" for word in WORDS * 2],
            400,
            show_progress=False,
            special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"],
        )
        wrap = {
            "gpt2": transformers.GPT2TokenizerFast,
            "roberta": transformers.RobertaTokenizerFast,
        }
        tokenizer = wrap[kind](*trained.save_model(str(directory)))
    elif kind == "t5":
        from tokenizers import SentencePieceUnigramTokenizer

        scored = [(piece, -1.0) for piece in ("<pad>", "</s>", "<unk>", *(f"▁{w}" for w in WORDS))]
        scored += [(letter, -5.0) for letter in "▁" + string.printable.strip()]
        backend = SentencePieceUnigramTokenizer()._tokenizer
        backend.model = type(backend.model)(scored, 2)
        special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
        sizes |= {"d_ff": 64, "d_kv": 4, "num_decoder_layers": 1}
    elif kind == "mpnet":
        vocabulary.write_text("\n".join(["<s>", "<pad>", "</s>", "[UNK]", "<mask>", *pieces]))
        tokenizer = transformers.MPNetTokenizerFast(str(vocabulary))
    else:
        vocabulary.write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]))
        tokenizer = transformers.BertTokenizerFast(str(vocabulary))
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 64}
    sizes |= configuration
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def transformer_settings(encoder, **changes):
    return (
        {"family": "transformer", "name": "tiny", "encoder": str(encoder)}
        | QUICK_SETTINGS
        | changes
    )


def make_resources(directory):
    """Return the environment that points at tiny GloVe, WordNet and spaCy resources."""
    import spacy

    rng = random.Random(0)
    lemmas = sorted({*WORDS, *(word.removesuffix("s") for word in WORDS), "goose"})
    glove = directory / "glove.txt"
    glove.write_text(
        "".join(f"{w} {' '.join(f'{rng.gauss(0, 1):.3f}' for _ in range(16))}\n" for w in lemmas)
    )

    pipeline = spacy.blank("en")
    pipeline.add_pipe("attribute_ruler").add(
        [[{"TEXT": {"IN": ["New", "York"]}}]], {"POS": "PROPN"}
    )
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "New York"}])
    pipeline.to_disk(directory / "spacy")

    corpora = directory / "nltk_data" / "corpora"
    (corpora / "stopwords").mkdir(parents=True)
    (corpora / "stopwords" / "english").write_text("after\nin\nagain\nthe\n")
    with zipfile.ZipFile(corpora / "wordnet.zip", "w") as archive:
        for name, text in _create_wordnet_files(
            ["clown", "goose", "noodle", "pickle", "tax"]
        ).items():
            archive.writestr(f"wordnet/{name}", text)
    return {
        "FUNNY_GLOVE": str(glove),
        "FUNNY_SPACY": str(directory / "spacy"),
        "NLTK_DATA": str(directory / "nltk_data"),
    }


def _create_wordnet_files(nouns):
    names = ["cntlist.rev", "index.sense"]
    for part in ("noun", "verb", "adj", "adv"):
        names += [f"index.{part}", f"data.{part}", f"{part}.exc"]
    files = dict.fromkeys(names, "") | {
        "lexnames": "00\tnoun.food\t1\n",
        "noun.exc": "geese goose\n",
    }
    for noun in nouns:
        offset = len(files["data.noun"])
        files["data.noun"] += f"{offset:08d} 00 n 01 {noun} 0 000 | made up\n"
        files["index.noun"] += f"{noun} n 1 0 1 0 {offset:08d}\n"
    return files
