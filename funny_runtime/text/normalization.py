"""Maps equivalent forms of a text to one canonical form.

The data set is pre-tokenized (`are n’t happy .`) and users' text is not (`aren't happy.`). Both
are normalized to the second form, except that quotation marks are surrounded by spaces:
pre-tokenized text does not record whether a straight quote opens or closes.

Stored runs and teachers' scores hash normalized text, so its output must never change.
"""

import re
import unicodedata

from funny_runtime.text.html import strip_html

# Replaces the marked word during normalization. The patterns treat it as a letter, so adjacent
# punctuation is spaced as for any word. It is removed from users' text as an invisible character.
_PLACEHOLDER = "\0"

_INVISIBLE = "[\0-\b\x0e-\x1b\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
_SINGLE_QUOTE = re.compile("[`´‘’‚‛′ʼ]")
_DOUBLE_QUOTE = re.compile("[“”„‟″«»]")
_HYPHEN = re.compile("[‐‑−]")
_DASH = re.compile("[‒–—―]|--+")

_CLITIC = r"(?:s|m|d|re|ve|ll)(?![\w\0'])"
_QUOTATION_MARK = re.compile(rf"'(?:(?<![\w\0]')(?!{_CLITIC})|(?![\w\0]))", re.IGNORECASE)
# The first lookahead is an optimization that rejects most spaces immediately.
_SPACE_BEFORE_SUFFIX = re.compile(
    rf"""[ ](?=[)\]%,.:;!?'nNtT])(?i:
        (?=[)\]%] | [,.:;!?](?![\w\0]) | n't\b | '{_CLITIC})
      | (?=not\b)(?<=\bcan[ ]) | (?=na\b)(?<=\b(?:gon|wan)[ ]) | (?=ta\b)(?<=\bgot[ ])
    )""",
    re.VERBOSE,
)
_SPACE_AFTER_PREFIX = re.compile(r" (?<=[(\[$£€] )")


def normalize_text(text: str) -> str:
    """Return the canonical form of `text`."""
    if text.isalpha() and text.isascii():
        return text
    return _normalize_spacing(_normalize_punctuation(_strip_invisible_characters(strip_html(text))))


def normalize_context(before: str, after: str) -> tuple[str, str]:
    """Normalize the HTML-free text on both sides of a marked word, keeping adjacent spaces."""
    if not (before.isprintable() and after.isprintable()):
        before, after = _strip_invisible_characters(before), _strip_invisible_characters(after)
    text = _normalize_spacing(_normalize_punctuation(f"{before}{_PLACEHOLDER}{after}"))
    before, _, after = text.partition(_PLACEHOLDER)
    return before, after


# The functions below run on every row, so each substitution is guarded by a cheap test.


def _strip_invisible_characters(text: str) -> str:
    """Remove invisible characters, and convert all whitespace to plain spaces."""
    return text if text.isprintable() else re.sub(r"\s", " ", re.sub(_INVISIBLE, "", text))


def _normalize_punctuation(text: str) -> str:
    """Apply NFKC, and convert quotation marks, hyphens and dashes to ASCII."""
    if not text.isascii() or "`" in text:
        text = _SINGLE_QUOTE.sub("'", text)
    if not text.isascii():
        text = _SINGLE_QUOTE.sub("'", unicodedata.normalize("NFKC", text))
        text = _DASH.sub(" - ", _DOUBLE_QUOTE.sub('"', _HYPHEN.sub("-", text)))
    elif "--" in text:
        text = _DASH.sub(" - ", text)
    return text


def _normalize_spacing(text: str) -> str:
    """Put spaces around quotation marks, and attach other punctuation and clitics to words."""
    if "'" in text:
        text = _QUOTATION_MARK.sub(" ' ", text.replace("''", '"'))
    if '"' in text:
        text = text.replace('"', ' " ')
    text = " ".join(text.split()) if "  " in text else text.strip()
    text = _SPACE_BEFORE_SUFFIX.sub("", text)
    if "$" in text or "(" in text or "[" in text or not text.isascii():
        text = _SPACE_AFTER_PREFIX.sub("", text)
    return text
