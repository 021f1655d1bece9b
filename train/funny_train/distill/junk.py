"""Generates junk: negative examples, such as keyboard noise, that a student must score 0."""

import random
import string
from collections.abc import Sequence

from funny_runtime.suggest.lexicon import list_lexicon_words
from funny_runtime.text.edits import Edit
from funny_runtime.text.normalization import normalize_text

# Repeated and unrelated words resemble real phrases, so students need many of them.
_REPEAT_FRACTION = 0.25
_RANDOM_WORDS_FRACTION = 0.3
_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "1234567890")
_SYMBOL_BLOCKS = ((0x2190, 0x21FF), (0x2600, 0x27BF), (0x1F300, 0x1F64F), (0x1F900, 0x1F9FF))
# Greek, Cyrillic, Armenian, Hebrew, Arabic, Devanagari, Bengali, Tamil, Thai, Georgian, Hiragana,
# Katakana, Chinese and Hangul.
_SCRIPTS = (
    (0x3B1, 0x3C9), (0x430, 0x44F), (0x561, 0x586), (0x5D0, 0x5EA), (0x627, 0x64A), (0x905, 0x939),
    (0x995, 0x9A8), (0xBA8, 0xBB9), (0xE01, 0xE2E), (0x10D0, 0x10F0), (0x3042, 0x3093),
    (0x30A2, 0x30F3), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3),
)  # fmt: skip
# Common enough that tokenizers have a token for each, unlike most of their block.
_COMMON_CHINESE = "一二三上下中人大小日月本水火山川天子女学生国文不我的有心手白高犬食花"
_FUNCTION_WORD_TEXT = (
    "a about after also am an and any are as at be because been being between but by can could "
    "did do does during each for from had has have he her here him his how however i if in into "
    "is it its may me might my nor not of on onto or our shall she should since so some such than "
    "that the their them then there these they this those though through to too until upon very "
    "was we were what when where whether which while who whom whose why will with would yet "
    "you your"
)
FUNCTION_WORDS = frozenset(_FUNCTION_WORD_TEXT.split())
_OUTLETS = ("CNN", "BBC News", "Reuters", "Fox News", "The Guardian", "Opinion", "VIDEO", "AP")


def generate_junk_edits(slots: Sequence[Edit], rng: random.Random) -> list[Edit]:
    """Replace the replacement of each of `slots` with junk."""
    words = [slot.replacement for slot in slots if slot.replacement.isalpha()]
    return [slot._replace(replacement=generate_junk(words, rng)) for slot in slots]


def generate_junk(words: Sequence[str], rng: random.Random) -> str:
    """Generate one normalized junk replacement. Some repeat or mix entries of `words`."""
    words = rng.choice((words, list_lexicon_words())) or list_lexicon_words()
    draw = rng.random()
    if draw < _REPEAT_FRACTION:
        junk = " ".join([rng.choice(words)] * rng.choice((2, 2, 2, 2, 2, 3, 3, 4, 5)))
    elif draw < _REPEAT_FRACTION + _RANDOM_WORDS_FRACTION:
        random_words = rng.choices(words, k=rng.choice((3, 3, 3, 3, 4, 4, 5, 6)))
        junk = rng.choice((" ", " ", " ", " ", " ", ", ")).join(random_words)
    elif rng.random() < 0.2:
        junk = rng.choice(_FUNCTION_WORD_TEXT.split())
    else:  # Keyboard noise has double weight, since it is the hardest to tell from a rare word.
        generators = (_generate_keyboard_noise,) * 2 + (_generate_symbols, _generate_other_script)
        junk = rng.choice(generators)(rng)
    return normalize_text(junk) or "?"


def generate_noise(words: Sequence[str], rng: random.Random) -> str:
    """Generate text that may stand beside a headline without making its edit junk."""
    word, outlet = rng.choice(words), rng.choice(_OUTLETS)
    symbol = rng.choice("|*+=~>&%") * rng.randint(1, 2)
    noise = (_generate_keyboard_noise(rng), _generate_other_script(rng), str(rng.randrange(3000)))
    return rng.choice(
        (f"#{word}", f"@{word}", f"- {outlet}", f"| {outlet}", f"({outlet})", symbol, *noise)
    )


def _generate_keyboard_noise(rng: random.Random) -> str:
    length, row = rng.randint(4, 12), rng.choice(_KEYBOARD_ROWS[:3])
    start = rng.randrange(len(row) - 3)
    choices = (
        rng.choices(string.ascii_lowercase, k=length + 1),
        rng.choices(string.ascii_lowercase, k=length + 1),
        rng.choices(row, k=length + 1),
        rng.choices("".join(_KEYBOARD_ROWS), k=length),
        row[start : start + length],
        rng.choice(string.ascii_lowercase) * length,
    )
    return "".join(rng.choice(choices))


def _generate_symbols(rng: random.Random) -> str:
    punctuation = string.punctuation.replace("<", "")  # "<" could start a marker.
    length = rng.randint(1, 6)
    choices = (
        "".join(rng.choices(punctuation, k=length)),
        rng.choice(punctuation) * length,
        rng.choice("!?.*#") * length,
        _sample_characters(rng.choice(_SYMBOL_BLOCKS), rng.randint(1, 3), rng),
    )
    return rng.choice(choices)


def _generate_other_script(rng: random.Random) -> str:
    if rng.random() < 0.15:
        return "".join(rng.choices(_COMMON_CHINESE, k=rng.randint(1, 4)))
    return _sample_characters(rng.choice(_SCRIPTS), rng.randint(2, 8), rng)


def _sample_characters(block: tuple[int, int], count: int, rng: random.Random) -> str:
    return "".join(chr(rng.randint(*block)) for _ in range(count))
