"""Plain, unrated news headlines, from which distillation generates edits."""

import csv
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from funny_runtime import FunnyError, InputError
from funny_runtime.model.registry import get_cache_dir
from funny_runtime.tables.readers.decoding import open_bytes, read_lines
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.data import attribution
from funny_train.data.dataset import compute_digest
from funny_train.data.download import download_to_temp_file


@dataclass(frozen=True)
class HeadlineSet:
    """A public set of headlines, which `extract` takes out of the file at `url`.

    It is known by the hash of its headlines, because GitHub may recompress an archive.
    """

    source: str
    url: str
    max_bytes: int
    extract: Callable[[Path], list[str]]
    sha256: str

    @property
    def path(self) -> Path:
        """The cached file, which has one headline on each line."""
        return get_cache_dir() / f"{self.source}-headlines.txt"

    def read_cached(self) -> list[str] | None:
        """Read the cached headlines, or return None if they are missing or corrupt."""
        try:
            headlines = read_headline_file(self.path)
        except (FileNotFoundError, InputError):
            return None
        return headlines if compute_content_hash(headlines) == self.sha256 else None

    def fetch(self, url: str | None = None) -> Path:
        """Download the headlines, from the mirror `url` if given, unless they are cached."""
        if self.read_cached():
            return self.path
        url = url or self.url
        with download_to_temp_file(url, self.max_bytes, own_copy_option="--headlines") as file:
            try:
                headlines = self.extract(file)
            except (ValueError, KeyError, TypeError, csv.Error, zipfile.BadZipFile, zlib.error):
                raise FunnyError(f"{url} is not the expected file: it cannot be read") from None
        if compute_content_hash(headlines) != self.sha256:
            raise FunnyError(f"{url} is not the expected file: its headlines' SHA-256 differs")
        write_atomic(self.path, "".join(f"{headline}\n" for headline in headlines))
        return self.path


def load_headline_sets(paths: Sequence[Path] = ()) -> dict[str, list[str]]:
    """Read plain headlines from `paths`, or else from all cached sets, by the key of their source.

    A file has one headline on each line, in UTF-8, and may be gzipped. A public set is recognized
    by its content, under any file name.

    Raises:
        InputError: A file cannot be read, or `paths` is empty and a set is not in the cache.
    """
    files = [read_headline_file(path) for path in paths] or map(_require_cached, HEADLINE_SETS)
    known = {public.sha256: public.source for public in HEADLINE_SETS}
    sets: dict[str, list[str]] = {}
    for lines in filter(None, files):
        sets.setdefault(
            known.get(compute_content_hash(lines), attribution.OWN_HEADLINES), []
        ).extend(lines)
    return sets


def read_headline_file(path: Path) -> list[str]:
    """Read the lines that are not blank, without their line endings."""
    try:
        with open_bytes(path) as file:
            return [line.rstrip("\r\n") for line in read_lines(file) if line.strip()]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def compute_content_hash(headlines: Iterable[str]) -> str:
    """Hash a set of headlines, whatever their order, repeats and spacing."""
    return compute_digest(_list_distinct(headlines))


def extract_article_titles(archive: Path) -> list[str]:
    """List the distinct titles in a zip of the Article-Bias-Prediction repository."""
    with zipfile.ZipFile(archive) as files:
        names = [n for n in files.namelist() if PurePosixPath(n).match("data/jsons/*.json")]
        return _list_distinct(json.loads(files.read(name))["title"] for name in names)


def extract_nyt_headlines(archive: Path) -> list[str]:
    """List the distinct headlines of four words or more in a zip of nlpnetworkanalysis."""
    headlines: list[str] = []
    with zipfile.ZipFile(archive) as files:
        for name in (n for n in files.namelist() if PurePosixPath(n).match("headlines/*.csv")):
            rows = csv.DictReader(io.StringIO(files.read(name).decode("utf-8-sig"), newline=""))
            headlines += (row["headline"] or "" for row in rows)
    return _list_distinct(headline for headline in headlines if len(headline.split()) >= 4)


def _list_distinct(headlines: Iterable[str]) -> list[str]:
    return sorted({" ".join(headline.split()) for headline in headlines} - {""})


def _require_cached(public: HeadlineSet) -> list[str]:
    headlines = public.read_cached()
    if not headlines:
        raise InputError(
            f"the {public.source} headlines are missing: run `funny-train data`, "
            "or name your own copy in `headlines`"
        )
    return headlines


HEADLINE_SETS = [
    HeadlineSet(
        source=attribution.CHAKRABORTY,
        url="https://raw.githubusercontent.com/bhargaviparanjape/clickbait/HEAD/"
        "dataset/non_clickbait_data.gz",
        max_bytes=10**7,
        extract=read_headline_file,
        sha256="bbf83c1dd3d92be9454a61c2529f2bd92b372a96675a22202c63c94380bef26d",
    ),
    HeadlineSet(
        source=attribution.ALLSIDES,
        url="https://github.com/ramybaly/Article-Bias-Prediction/archive/"
        "ced8111a720948e6a410e52031ace99c4e53f096.zip",
        max_bytes=2 * 10**9,
        extract=extract_article_titles,
        sha256="9fd5f5262db6bf80755365de5500e0a5e5a33859e06a6a62e488452e0a16073b",
    ),
    HeadlineSet(
        source=attribution.NYT,
        url="https://github.com/AndrewDamico/nlpnetworkanalysis/archive/"
        "ad6e33efa345013b9d5f96c0862a524b36aa3705.zip",
        max_bytes=2 * 10**9,
        extract=extract_nyt_headlines,
        sha256="18f13c1b5522361339b69879dd6e528b5cef956282c70bdd7777671fa03c23fa",
    ),
]
