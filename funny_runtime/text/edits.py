"""The `Edit` type, and parsers for its two layouts: a marked headline, or two plain sentences."""

import re
from typing import NamedTuple, Self

from funny_runtime.errors import InputError
from funny_runtime.text.decoration import strip_decoration, strip_emoji, strip_punctuation
from funny_runtime.text.html import VOID_TAGS, strip_html
from funny_runtime.text.normalization import normalize_context, normalize_text

MAX_CHARACTERS = 1000
# Word limits for an edit that is given separately, and for one that is found between two sentences.
MAX_EDIT_WORDS = 8
MAX_CHANGED_WORDS = 4

_MARKER = re.compile(r"<([^<]*?)/\s*>")
_WORD = re.compile(r"\w+")
# The patterns below are strings, so they are compiled only when a row needs them.
# The error values of Excel, Sheets and Calc, in English, German, French and Spanish.
_SPREADSHEET_ERROR = (
    r"#(?:N/[AD]|NV|GETTING_DATA|¿?(?:NAME|NOM|NOMBRE)\?|¡?(?:DIV/0|VALUE|VALEUR|VALOR|WERT|REF"
    r"|BEZUG|NUM|NOMBRE|ZAHL|NULL?|NULO|SPILL|CALC|FIELD|BLOCKED|BUSY|CONNECT|UNKNOWN|ERROR)!)"
    r"|Err:\d{3}"
)
_WORD_SUFFIX = r"(?i)(?!n't\b|not\b)\w+"
# A word with its inner hyphens and periods, a clitic, or one punctuation character.
_TOKEN = (
    r"(?i)\w+?(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|(?:\w\.){2,}(?:\w$)?"
    r"|\w+(?:(?:[-.&]|,(?=\d)|'(?!(?:s|m|d|re|ve|ll)\b))\w+)*|\S"
)


class Edit(NamedTuple):
    """A normalized headline, split at the change. `before` and `after` keep their spaces.

    Stored runs and teachers' scores hash these fields, so parsing keeps decoration in them.
    Models see `remove_decoration()` of an edit.
    """

    before: str
    replaced: str
    replacement: str
    after: str

    @property
    def original(self) -> str:
        """The headline without the change."""
        return self.before + self.replaced + self.after

    @property
    def edited(self) -> str:
        """The headline with the change applied."""
        return self.before + self.replacement + self.after

    @property
    def marked(self) -> str:
        """The original headline with a marker around the replaced word."""
        return f"{self.before}<{self.replaced}/>{self.after}"

    @property
    def is_unchanged(self) -> bool:
        """Whether the replacement is the replaced word, ignoring case and decoration."""
        old, new = self.replaced.lower(), self.replacement.lower()
        if old == new or (old.isalpha() and new.isalpha()):
            return old == new
        old, stripped = strip_decoration(self.replaced).lower(), strip_decoration(self.replacement)
        # Stripping decoration also strips a final period, as in `**Jr.**`.
        return stripped.lower() in (old, old.rstrip(".") if stripped != self.replacement else old)

    def remove_decoration(self) -> Self:
        """Return this edit without emoji, and without formatting around the replacement."""
        before, replaced, replacement, after = self
        if not (before.isascii() and after.isascii() and replaced.isascii()):
            if (context := (strip_emoji(before), strip_emoji(after))) != (before, after):
                before, after = normalize_context(*context)
            replaced = " ".join(strip_emoji(replaced).split()) or replaced
        elif replacement.isalpha():
            return self
        return type(self)(before, replaced, strip_decoration(replacement), after)


class MissingMarkerError(InputError):
    """`parse_edit` received a headline that has no marker."""


def parse_edit(headline: str, edit: str) -> Edit:
    """Parse a headline with one `<word/>` marker, and the text that replaces that word."""
    _validate_text(headline, "headline")
    _validate_text(edit, "edit")
    before, _, rest = headline.partition("<")
    replaced, marker_end, after = rest.partition("/>")
    # Fast path for one marker around a word, without HTML.
    is_word = replaced.isalpha() and replaced.isascii() and replaced.lower() not in VOID_TAGS
    if not (marker_end and is_word) or "<" in after or "&" in headline:
        before, replaced, after = _split_at_marker(headline)
    before, after = normalize_context(before, after)
    if not (edit.isalpha() and edit.isascii()):
        edit = _parse_replacement(edit, before, replaced, after)

    # A marker inside a word, as in `<vote/>s`, changes that whole word.
    if before[-1:].isalnum() and (prefix := re.search(r"\w+$", before)):
        before, replaced, edit = before[: prefix.start()], prefix[0] + replaced, prefix[0] + edit
    if after[:1].isalnum() and (suffix := re.match(_WORD_SUFFIX, after)):
        replaced, edit, after = replaced + suffix[0], edit + suffix[0], after[suffix.end() :]
    return Edit(before, replaced, edit, after)


def find_edit(original: str, edited: str) -> Edit:
    """Find the one word or short phrase in which two plain sentences differ."""
    sentences = parse_plain(original), parse_plain(edited, "edited headline")
    try:
        return _diff_sentences(*sentences)
    except InputError:  # An emoji that only one sentence has is not a second change.
        without_emoji = tuple(normalize_text(strip_emoji(sentence)) for sentence in sentences)
        if without_emoji == sentences or not all(without_emoji):
            raise
        return _diff_sentences(*without_emoji)


def read_edit(headline: str, edit: str) -> Edit:
    """Parse either layout: a marked headline and its replacement, or two plain sentences."""
    try:
        return parse_edit(headline, edit)
    except MissingMarkerError:
        if len(strip_decoration(normalize_text(edit)).split()) < 2:
            raise
    try:
        parsed = find_edit(headline, edit)
        # A forgotten marker with a short phrase, as in ("Man bites dog", "hot dog").
        parts = parsed.before + " " + parsed.after, parsed.replaced, parsed.replacement
        common_count, removed_count, added_count = (len(_WORD.findall(part)) for part in parts)
        if not common_count or removed_count > max(common_count, added_count):
            raise InputError(f"the edit {edit!r:.40} lacks most of the headline's words")
    except InputError as error:
        raise MissingMarkerError(f"the headline has no marker like <this/>, and {error}") from None
    return parsed


def apply_edit_to_raw_text(headline: str, edit: Edit) -> str:
    """Apply `edit` to the unnormalized `headline`, preserving its quotation marks and dashes."""
    raw_text = " ".join(remove_marker(headline).split())
    if raw_text == edit.original:  # Normalization changed nothing, as for most headlines.
        return edit.edited
    if not raw_text.isprintable():
        raw_text = "".join(filter(str.isprintable, raw_text))
    start = raw_text.find(edit.replaced)
    while start >= 0:
        edited = raw_text[:start] + edit.replacement + raw_text[start + len(edit.replaced) :]
        if normalize_text(edited) == edit.edited:
            return edited
        start = raw_text.find(edit.replaced, start + 1)
    return edit.edited


def parse_plain(headline: str, name: str = "headline") -> str:
    """Validate and normalize a headline, ignoring any marker. Error messages call it `name`."""
    _validate_text(headline, name)
    normalized = normalize_text(remove_marker(headline))
    _validate_content(normalized, name)
    return normalized


def has_marker(headline: str) -> bool:
    """Return whether `headline` contains a `<word/>` marker."""
    return _MARKER.search(strip_html(headline)) is not None


def remove_marker(headline: str) -> str:
    """Return the unnormalized `headline` without HTML and with its marked word unmarked."""
    return _MARKER.sub(r"\1", strip_html(headline))


def find_tokens(headline: str) -> list[re.Match[str]]:
    """Locate the words, clitics and punctuation of a normalized headline."""
    return list(re.finditer(_TOKEN, headline))


def _split_at_marker(headline: str) -> tuple[str, str, str]:
    """Return the text before the marker, the normalized marked text, and the text after it."""
    parts = _MARKER.split(strip_html(headline))
    if len(parts) == 1:
        raise MissingMarkerError("the headline has no marker; mark one word like <this/>")
    if len(parts) > 3:
        raise InputError(f"the headline has {len(parts) // 2} markers; mark one word like <this/>")
    before, marked, after = parts
    if not (replaced := normalize_text(marked)):
        raise InputError("the marker is empty; mark one word like <this/>")
    return before + " " * marked[0].isspace(), replaced, " " * marked[-1].isspace() + after


def _diff_sentences(original: str, edited: str) -> Edit:
    # Final punctuation is not part of the change: the result has the original's.
    original, final_punctuation = _split_final_punctuation(original)
    edited, _ = _split_final_punctuation(edited)
    old, new = find_tokens(original), find_tokens(edited)
    old_words, new_words = ([token[0].lower() for token in tokens] for tokens in (old, new))
    if old_words == new_words:
        raise InputError("the edited headline is the same as the original")

    head = _count_common_prefix(old_words, new_words)
    tail = _count_common_prefix(old_words[head:][::-1], new_words[head:][::-1])
    if not head + tail and max(len(old), len(new)) > 2:
        raise InputError("the two headlines differ at both ends; change one word or phrase")
    removed, added = old_words[head : len(old) - tail], new_words[head : len(new) - tail]
    _validate_single_change(removed, added, common_count=head + tail)
    if not removed or not added:  # A pure insertion or deletion includes one adjacent token.
        head, tail = (head, tail - 1) if tail else (head - 1, tail)
    start, end = new[head].start(), new[-tail - 1].end()
    replaced = original[old[head].start() : old[-tail - 1].end()]
    replacement = strip_punctuation(edited[start:end])
    return Edit(edited[:start], replaced, replacement, edited[end:] + final_punctuation)


def _parse_replacement(raw_text: str, before: str, replaced: str, after: str) -> str:
    """Normalize the edit's text, and reject anything that is not a word or a short phrase."""
    edit = normalize_text(raw_text)
    _validate_content(edit, "edit")
    if has_marker(edit):
        raise InputError("the edit holds a marker; are two columns swapped, or a quote left open?")
    if edit.lower() != replaced.lower():  # `Jr.` replaced by `Jr.` must remain unchanged.
        edit = strip_punctuation(edit)
    if " " in edit and _repeats_headline(edit, before, after):
        raise InputError(
            "the edit is a whole headline; give the new word (or, in a table, an 'edited' column)"
        )
    if (word_count := len(strip_decoration(edit).split())) > MAX_EDIT_WORDS:
        raise InputError(f"the edit has {word_count} words; the limit is {MAX_EDIT_WORDS}")
    return edit


def _repeats_headline(edit: str, before: str, after: str) -> bool:
    """Return whether `edit` copies most of the headline, or its start up to past the marker."""
    new, first, last = (_WORD.findall(text.lower()) for text in (edit, before, after))
    context = {*first, *last}
    if 2 * len(context.intersection(new)) > len(context):
        return True
    return bool(first and last) and new[: len(first)] == first and last[0] in new[len(first) + 1 :]


def _validate_single_change(removed: list[str], added: list[str], common_count: int) -> None:
    removed, added = (list(filter(_WORD.match, tokens)) for tokens in (removed, added))
    if not set(removed).isdisjoint(added):
        raise InputError("the two headlines differ in several places; change one word or phrase")
    min_count, max_count = sorted((len(removed), len(added)))
    if max_count > MAX_CHANGED_WORDS or min_count > max(2, common_count):
        raise InputError(
            f"the two headlines differ by {max_count} words; change one word or short phrase"
        )


def _split_final_punctuation(headline: str) -> tuple[str, str]:
    sentence = headline.rstrip(".!?") or headline
    return sentence, headline[len(sentence) :]


def _count_common_prefix(first: list[str], second: list[str]) -> int:
    mismatches = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(mismatches, min(len(first), len(second)))


def _validate_content(text: str, name: str) -> None:
    if not text:
        raise InputError(f"the {name} is empty")
    if text.startswith(("#", "Err:")) and re.fullmatch(_SPREADSHEET_ERROR, text):
        raise InputError(f"the {name} is a spreadsheet's error value, {text}")


def _validate_text(text: object, name: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"the {name} must be text, not {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the {name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
        )
