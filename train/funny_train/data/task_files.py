"""Distinguishes the SemEval task's files from a user's files, regardless of their path."""

import hashlib
import zipfile
from pathlib import Path
from typing import NamedTuple

DataPath = Path | zipfile.Path

FUNLINES_FILENAME = "train_funlines.csv"

_TASK_DIRECTORY_NAMES = ("subtask-1", "subtask-2")
_TASK_FILENAMES = ("train.csv", FUNLINES_FILENAME, "dev.csv", "test.csv")
_TASK_HEADERS = (
    b"id,original,edit",
    b"id,original,edit,grades,meanGrade",
    b"id,original1,edit1,original2,edit2",
    b"id,original1,edit1,grades1,meanGrade1,original2,edit2,grades2,meanGrade2,label",
)
# `_hash_row_prefix` of the first row of each of the task's eight files.
_FIRST_ROW_HASHES = {
    "2e4fa83c3a61066f",
    "c8931fcb4b81e66b",
    "80accc9603cbb33b",
    "2ee4b8d0f2970628",
    "1aad09a60606902c",
    "05892337c6a49b2c",
    "e8c4d3782de5c65e",
    "e66ac43ee71ed727",
}


class Provenance(NamedTuple):
    """Whether a file contains the task's rows, and whether it also has the task's exact header."""

    has_task_rows: bool
    is_task_file: bool


def detect_provenance(path: DataPath) -> Provenance:
    """Identify a task file by its directory and filename, or by its first row."""
    if not path.is_file():  # A pipe can be read only once.
        return Provenance(False, False)
    try:
        with path.open("rb") as file:
            prefix = file.read(4096)
    except zipfile.BadZipFile:  # The table reader reports this error.
        return Provenance(False, False)
    header, first_row, *_ = [*prefix.removeprefix(b"\xef\xbb\xbf").splitlines(), b"", b""]
    directory = Path(str(path)).absolute().parent
    has_task_path = directory.name in _TASK_DIRECTORY_NAMES and path.name in _TASK_FILENAMES
    has_task_rows = has_task_path or _hash_row_prefix(first_row) in _FIRST_ROW_HASHES
    return Provenance(has_task_rows, has_task_rows and header in _TASK_HEADERS)


def _hash_row_prefix(line: bytes) -> str:
    """Hash the first 40 bytes of `line`, ignoring quotes, which a spreadsheet may add or remove."""
    return hashlib.sha256(line.replace(b'"', b"")[:40]).hexdigest()[:16]
