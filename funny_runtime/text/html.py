"""Removes the HTML that headlines from feeds and web pages contain."""

import re

# A character reference must end in a semicolon, so that `R&D` and `cut&copy` are preserved.
_REFERENCE = r"&(?:#[0-9]+|#[xX][0-9a-fA-F]+|([A-Za-z][A-Za-z0-9]*));"

_ATTRIBUTE = r"""(?:\s+[\w-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))"""
# A self-closing tag has the syntax of a marker. It is a tag only if its name is not a plausible
# word: `<br/>` and `<hr/>` are tags, but `<HR/>` and `<a/>` are markers.
_TAG = rf"""(?ix)<(?![a-z]{{4,}}/)(?:  # The lookahead is an optimization that skips most markers.
        (?P<separator> (?:/?br|img(?=\s)|(?-i:hr)) (?:{_ATTRIBUTE}+|(?<!img))\s*/?\s*
                     | /?(?:p|div|li|h[1-6]) {_ATTRIBUTE}*\s* )
      | wbr\s*/?
      | /?(?:a|b|i|u|em|strong|span|font|mark|small|sub|sup) {_ATTRIBUTE}*\s*
    )>"""
# The tags that `_TAG` matches in the form `<name/>`.
VOID_TAGS = frozenset(("br", "hr", "wbr"))


def strip_html(text: str) -> str:
    """Decode character references, even if escaped repeatedly, and remove formatting tags."""
    while "&" in text and (decoded := re.sub(_REFERENCE, _decode_reference, text)) != text:
        text = decoded
    return re.sub(_TAG, _replace_tag, text) if "<" in text else text


def _decode_reference(reference: re.Match[str]) -> str:
    import html.entities  # Imported lazily: its tables are slow to load and rarely needed.

    if name := reference[1]:
        return html.entities.html5.get(f"{name};", reference[0])
    return html.unescape(reference[0])


def _replace_tag(tag: re.Match[str]) -> str:
    return " " if tag["separator"] else ""
