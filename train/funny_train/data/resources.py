"""GloVe, NLTK's corpora and spaCy's pipeline: required to fit some recipes, never to serve."""

import json
import os
import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from funny_runtime import FunnyError, InputError
from funny_runtime.model.registry import get_cache_dir
from funny_train.data.download import RemoteFile, download_to_temp_file
from funny_train.migrations import get_legacy_glove_path

GLOVE_NAME = "glove-wiki-gigaword-100"
GLOVE_INDEX_URL = "https://raw.githubusercontent.com/RaRe-Technologies/gensim-data/master/list.json"
GLOVE_BASE_URL = "https://github.com/RaRe-Technologies/gensim-data/releases/download"

_SPACY_PIPELINE_NAME = "en_core_web_sm"
_ENVIRONMENT_VARIABLES = {"glove": "FUNNY_GLOVE", "wordnet": "NLTK_DATA", "spacy": "FUNNY_SPACY"}


def fetch_resource(name: str) -> str:
    """Download the resource `glove`, `wordnet` or `spacy`, and return its location."""
    fetchers = {"glove": _fetch_glove, "wordnet": _fetch_corpora, "spacy": _fetch_spacy_pipeline}
    try:
        with redirect_stdout(sys.stderr):  # NLTK and spaCy print their progress.
            return fetchers[name]()
    except (FunnyError, ModuleNotFoundError):
        raise
    except SystemExit:  # spaCy prints its error and exits.
        reason = "its downloader exited with the error above"
    except Exception as error:  # Each downloader raises its own exception types.
        reason = " ".join(f"{type(error).__name__}: {error}".split())
    raise FunnyError(
        f"could not download {name} ({reason}); retry, "
        f"or pass your own copy with {_ENVIRONMENT_VARIABLES[name]}"
    )


def find_glove_path() -> Path:
    """Return the path in `FUNNY_GLOVE`, or else that of the downloaded vectors."""
    path = Path(os.environ.get("FUNNY_GLOVE") or _get_cached_glove_path())
    if not path.is_file():
        raise _create_missing_resource_error(f"GloVe ({path})", "glove")
    return path


def load_corpus(name: str) -> Any:
    """Load NLTK's `wordnet` or `stopwords` corpus from NLTK's search path."""
    import nltk

    corpus = getattr(nltk.corpus, name)
    try:
        corpus.ensure_loaded()
    except LookupError:
        raise _create_missing_resource_error(f"NLTK's {name}", "wordnet") from None
    return corpus


def load_spacy_pipeline() -> Any:
    """Load the pipeline in `FUNNY_SPACY`, or else the downloaded one."""
    return _load_named_pipeline(os.environ.get("FUNNY_SPACY") or _SPACY_PIPELINE_NAME)


@cache
def _load_named_pipeline(name: str) -> Any:
    import spacy

    try:
        return spacy.load(name, exclude=["parser", "lemmatizer"])
    except OSError:
        raise _create_missing_resource_error(f"spaCy's {name}", "spacy") from None


def _get_cached_glove_path() -> Path:
    path, legacy_path = get_cache_dir() / f"{GLOVE_NAME}.gz", get_legacy_glove_path()
    return legacy_path if legacy_path.is_file() and not path.is_file() else path


def _fetch_glove() -> str:
    """Download gensim-data's GloVe file, and verify it against the checksum in their index."""
    path = _get_cached_glove_path()
    if not path.is_file():
        with download_to_temp_file(GLOVE_INDEX_URL, 10**7, "FUNNY_GLOVE") as index_path:
            checksum = json.loads(index_path.read_bytes())["models"][GLOVE_NAME]["checksum"]
        url = f"{GLOVE_BASE_URL}/{GLOVE_NAME}/{path.name}"
        RemoteFile(path.name, url, 10**9, f"md5:{checksum}", "FUNNY_GLOVE").fetch()
    return str(path)


def _fetch_spacy_pipeline() -> str:
    from spacy.cli.download import download

    download(_SPACY_PIPELINE_NAME)
    return _SPACY_PIPELINE_NAME


def _fetch_corpora() -> str:
    """Download to NLTK's default directory. NLTK reads only from its process-wide search path."""
    import nltk

    nltk.download(["wordnet", "stopwords"], quiet=True, raise_on_error=True)
    return str(nltk.downloader.Downloader().download_dir)


def _create_missing_resource_error(description: str, name: str) -> InputError:
    return InputError(
        f"{description} is missing: run `funny-train data {name}`, "
        f"or set {_ENVIRONMENT_VARIABLES[name]} to the path of your own copy"
    )
