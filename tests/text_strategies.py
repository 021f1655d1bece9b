"""Hypothesis strategies for the parsers and the encoder."""

from hypothesis import strategies as st

FRAGMENTS = [
    *"ab Z9 .,:!?'\"()$%-&<>/’“—…\t\xa0\u200b",
    "n't",
    "'s",
    "can",
    "not",
    "*",
    "😂",
    "é",
    "e\u0301",
]
unnormalized_text = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)
words = st.from_regex(r"[b-h]{2,8}", fullmatch=True)
