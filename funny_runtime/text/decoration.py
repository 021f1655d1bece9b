"""Removes chat formatting, brackets and emoji, which do not change what an edit means.

The patterns are strings, so they are compiled only when a row needs them.
"""

import re

_EMOJI = (
    # Characters that are emoji only before U+FE0F, in their NFKC form: keycaps, ‼, ⁉, ™, ©, ®.
    r"(?:[#*0-9©®]|![!?]|TM|\b[iM])\ufe0f"
    "|[\u20e3\u2194-\u2199\u21a9\u21aa\u231a\u231b\u2328\u23cf\u23e9-\u23fa\u25aa\u25ab\u25b6\u25c0"
    "\u25fb-\u25fe\u2600-\u27bf\u2934\u2935\u2b05-\u2b55\u3030\u303d\ufe0e\ufe0f"
    "\U0001f000-\U0001faff\U000e0020-\U000e007f]"
)
# Emoji written as ASCII: a shortcode such as `:joy:` or `<:joy:123>`, or a final emoticon.
_ASCII_EMOJI = r"<a?:\w+:\d+>|(?<!\S):[A-Za-z+][\w+-]*:?|(?:[:;]-?[()]+| <3| ;-?[DPp]| \^_*\^)$"
# A hashtag or mention sign, or a leading quote, heading, bullet or correction marker, as in
# `*wig`. `#1` and `C#` stay.
_PREFIX = r"(?<!\S)[#@]+(?=[^\W\d])|^(?:>+ ?|[#*•-]+ |\*\*?(?=\w[^*]*$))"
# Markdown emphasis around some words, or before the suffix of a marked word, as in `**dance**s`.
# Delimiters inside a word, as in `M*A*S*H`, stay.
_EMPHASIS = r"(?<!\S)[*_~]+([^\s*_~].*?)(?<![\s*_~])[*_~]+(?![\w*~])|^\*\*(\w+)\*\*"
# Delimiters around the whole phrase: emphasis or a spoiler, even if unbalanced; the outer pair of
# nested ones, but not those of `*a* or *b*`; or a code fence in its normalized form.
_ENCLOSED = (
    r"[*_~|]+([^*_~|]+)[*_~|]+"
    r"|(?!.*\w[*_~]+ (?:.* )?[*_~]+\w)(?P<delimiter>[*_~|])(.+)(?P=delimiter)"
    r"|\" ' (.+) \" '"
)
_CLOSING_BRACKETS = dict(zip("([{<【「『《〈", ")]}>】」』》〉", strict=True))
_QUOTED = r"([\"']) (.+) \1"
_INITIALS = r"(?<!\w)\w\.\w$"


def strip_emoji(text: str) -> str:
    """Replace each emoji in normalized `text` with a space."""
    return text if text.isascii() else re.sub(_EMOJI, " ", text)


def strip_decoration(phrase: str) -> str:
    """Return the normalized word or phrase without decoration, unless no word would remain."""
    if phrase.isascii() and phrase.replace(" ", "").isalnum():
        return phrase
    stripped = phrase
    while (inner := _strip_outer_layer(stripped)) != stripped:
        stripped = strip_punctuation(inner)
    return stripped if any(map(str.isalnum, stripped)) else phrase


def strip_punctuation(phrase: str) -> str:
    """Remove enclosing quotation marks and trailing punctuation. `U.S.` keeps its period."""
    while True:
        stripped = phrase.rstrip(".,:;!? ")
        if phrase[len(stripped) :].startswith(".") and re.search(_INITIALS, stripped):
            return stripped + "."
        if stripped.startswith(("'", '"')) and (quoted := re.fullmatch(_QUOTED, stripped)):
            phrase = quoted[2]
        else:
            return stripped if re.search(r"\w", stripped) else phrase


def _strip_outer_layer(phrase: str) -> str:
    if enclosed := re.fullmatch(_ENCLOSED, phrase):
        return (enclosed[1] or enclosed[3] or enclosed[4]).strip()
    if closing := _CLOSING_BRACKETS.get(phrase[:1]):
        inner = phrase[1:-1]
        # In `(a) or (b)` the first and the last bracket are not a pair.
        if phrase.endswith(closing) and inner.find(phrase[0]) <= inner.find(closing):
            return inner.strip()
    stripped = re.sub(f"{_ASCII_EMOJI}|{_PREFIX}", "", strip_emoji(phrase))
    if stripped == phrase:
        stripped = re.sub(_EMPHASIS, r"\1\2", phrase)
    return " ".join(stripped.split())
