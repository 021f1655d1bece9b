import pytest

from funny_runtime.suggest.inflection import VERB_FORMS, infer_forms, inflect_word


@pytest.mark.parametrize(
    "expected",
    [
        "dance dances danced danced dancing",
        "hug hugs hugged hugged hugging",
        "cry cries cried cried crying",
        "die dies died died dying",
        "picnic picnics picnicked picnicked picnicking",
        "tiptoe tiptoes tiptoed tiptoed tiptoeing",
        "visit visits visited visited visiting",
        "eavesdrop eavesdrops eavesdropped eavesdropped eavesdropping",
        "kiss kisses kissed kissed kissing",
        "eat/ate/eaten eats ate eaten eating",
    ],
)
def test_inflect_word_generates_verb_forms(expected):
    entry, *forms = expected.split()
    assert [inflect_word(entry, form) for form in VERB_FORMS[1:]] == forms


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("plural", "votes TROOPS Allies"),
        ("past", "deleted Replaced used"),
        ("gerund", "taking Bribing"),
        ("adverb", "strongly"),
        ("noun", "king shed fly speed supply virus crisis Congress 2020 meeting rally"),
        ("name", "Merkel Kelly Beijing Texas Ahmed"),
    ],
)
def test_infer_forms_uses_suffix(form, words):
    assert all(form in infer_forms(word) for word in words.split())
