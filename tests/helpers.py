"""Helpers that tests share. Every headline here is synthetic."""

import csv
import io
import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data is not here")

SUBJECTS = ["Senate", "Mayor", "Judge", "Police", "Governor", "Farmers", "Scientists", "Bank"]
VERBS = ["rejects", "demands", "finds", "loses", "defends", "bans"]
OBJECTS = ["budget", "report", "plan", "taxes", "deal"]
ENDINGS = ["", " after long talks", " in New York, again"]
FUNNY = ["pickles", "clowns", "toupee", "noodles"]
DULL = ["proposal", "money", "documents", "agreement"]


def make_rows(count, seed=0):
    """Rows whose score depends on the edit word, so that a working model can learn it."""
    rng = random.Random(seed)
    combinations = list(itertools.product(SUBJECTS, VERBS, OBJECTS, ENDINGS, FUNNY + DULL))
    rows = []
    for number, (subject, verb, noun, ending, edit) in enumerate(rng.sample(combinations, count)):
        grades = sorted(rng.choices([1, 2, 3] if edit in FUNNY else [0, 0, 1], k=5), reverse=True)
        headline = f"{subject} {verb} <{noun}/>{ending}"
        rows.append([number, headline, edit, "".join(map(str, grades)), sum(grades) / 5])
    return rows


def write_csv(path, rows, header=("id", "original", "edit", "grades", "meanGrade")):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(content):
    text = content.decode() if isinstance(content, bytes) else content
    return list(csv.DictReader(io.StringIO(text, newline="")))


def make_varied_pairs(count, seed=0):
    """Pairs of many lengths, with edits of one piece and of several."""
    rng = random.Random(seed)
    words = [*SUBJECTS, *VERBS, *OBJECTS, "café", "U.S.", "won't", "2,000", "antidisestablishment"]
    edits = [*FUNNY, *DULL, "flibbertigibbet", "rubber duck"]

    def sample_words(max_count):
        return rng.choices(words, k=rng.randrange(max_count))

    return [
        (" ".join([*sample_words(6), "<plan/>", *sample_words(5)]), rng.choice(edits))
        for _ in range(count)
    ]


def get_program_path(name):
    return str(Path(sys.executable).with_name(name))


def run_program(name, *arguments, stdin=b"", env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [get_program_path(name), *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, env=os.environ | (env or {}), timeout=900, **options
    )


def run_cli(*arguments, **options):
    return run_program("funny", *arguments, **options)


def run_python(code, *arguments, **options):
    result = run_program("python", "-c", code, *arguments, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result


def assert_fails_in_one_line(result, cause):
    message = result.stderr.decode()
    assert result.returncode == 2, message
    assert cause in message
    assert message.count("\n") == 1, message


def load_real_headlines():
    headlines = (SHARED / "news-headlines.txt").read_text("utf-8").splitlines()
    for path in sorted(SHARED.glob("humicroedit/subtask-1/*.csv")):
        for row in read_csv(path.read_bytes()):
            start, rest = row["original"].split("<")
            word, end = rest.split("/>")
            headlines += [start + word + end, start + row["edit"] + end]
    return list(dict.fromkeys(headlines))
