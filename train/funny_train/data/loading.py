"""Loads labeled rows from the SemEval task's data set or from a user's files."""

import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from funny_runtime import InputError
from funny_runtime.tables.labels import LabelReader
from funny_runtime.tables.readers.base import TableReader
from funny_runtime.tables.readers.detection import open_table
from funny_runtime.tables.schema import ColumnConfig
from funny_runtime.text.edits import Edit
from funny_train.data import attribution
from funny_train.data.dataset import DatasetSplits, LabeledExample, compute_digest, get_headline_key
from funny_train.data.download import TASK_DATASET
from funny_train.data.task_files import FUNLINES_FILENAME, DataPath, detect_provenance

_DEV_FRACTION = 0.15
_DEFAULT_COLUMNS = ColumnConfig()

_Rows = list[LabeledExample]


def load_data(
    paths: Sequence[Path] = (),
    dev: Path | None = None,
    encoding: str = "utf-8",
    columns: ColumnConfig = _DEFAULT_COLUMNS,
) -> DatasetSplits:
    """Load the train, dev and test splits. Dev and test rows are removed from the train split.

    Args:
        paths: Directories or zip files in the task's layout, and labeled tables to train on.
            The default is the task's cached data set.
        dev: A labeled table for model selection. Without one, here or in `paths`, a fraction of
            the training headlines is held out.
        encoding: The text encoding of the user's files.
        columns: The column names and label scale of the user's files, but not of the task's.

    Raises:
        InputError: There is no data, or a file or one of its rows is invalid.
    """
    if not paths and not TASK_DATASET.is_cached():
        raise InputError("no data was given and none is cached: run `funny-train data`")

    reader = _DatasetReader(encoding, columns)
    train_rows: _Rows = []
    dev_rows = reader.read_labeled_rows(dev) if dev else []
    test_rows: list[tuple[str, Edit]] = []
    for path in paths or [TASK_DATASET.path]:
        if not _is_directory_or_zip(path):
            train_rows += reader.read_training_rows(path)
            continue
        directory = _find_task_directory(path)
        train_rows += reader.read_training_rows(directory / "train.csv")
        if (directory / FUNLINES_FILENAME).exists():
            train_rows += reader.read_training_rows(directory / FUNLINES_FILENAME)
        if not dev and (directory / "dev.csv").exists():
            dev_rows += reader.read_labeled_rows(directory / "dev.csv")
        if (directory / "test.csv").exists():
            test_rows += reader.read_unlabeled_rows(directory / "test.csv")

    if not dev_rows:
        train_rows, dev_rows = _split_by_headline(train_rows)
    held_out_edits = [row.edit for row in dev_rows] + [edit for _, edit in test_rows]
    held_out_keys = set(map(_get_edit_key, held_out_edits))
    train_rows = [row for row in train_rows if _get_edit_key(row.edit) not in held_out_keys]
    if not train_rows:
        raise InputError("no training rows remain after removing the dev and test rows")
    return reader.create_splits(train_rows, dev_rows, test_rows)


def load_ratings(
    paths: Sequence[Path], encoding: str = "utf-8", columns: ColumnConfig = _DEFAULT_COLUMNS
) -> DatasetSplits:
    """Load all rows of labeled tables as the train split, or raise `InputError`."""
    reader = _DatasetReader(encoding, columns)
    rows = [row for path in paths for row in reader.read_labeled_rows(path)]
    return reader.create_splits(rows, [], [])


def load_test_ratings(path: Path | None = None) -> _Rows:
    """Load the task's labeled test rows, for final evaluation and never for model selection.

    Returns no rows if the copy at `path`, by default the cached one, has no test labels.
    """
    if path and not _is_directory_or_zip(path):
        return []
    test_path = _find_task_directory(path or TASK_DATASET.path) / "test.csv"
    if not test_path.exists():
        return []
    with open_table(test_path) as table:
        if table.find_column(ColumnConfig.label) is None:
            return []
    return _DatasetReader("utf-8", _DEFAULT_COLUMNS).read_labeled_rows(test_path)


class _DatasetReader:
    """Reads each file once, and records the source and the line of each labeled row."""

    def __init__(self, encoding: str, columns: ColumnConfig) -> None:
        self._encoding, self._columns = encoding, columns
        self._opened_paths: set[str] = set()
        self._sources: set[str] = set()
        self._source_locations: dict[Edit, str] = {}

    def create_splits(
        self, train: _Rows, dev: _Rows, test: list[tuple[str, Edit]]
    ) -> DatasetSplits:
        sources = tuple(attribution.sort_source_keys(self._sources))
        return DatasetSplits(train, dev, test, sources, self._source_locations)

    def read_training_rows(self, path: DataPath) -> _Rows:
        from_funlines = path.name.startswith(FUNLINES_FILENAME)
        return [row._replace(from_funlines=from_funlines) for row in self.read_labeled_rows(path)]

    def read_labeled_rows(self, path: DataPath) -> _Rows:
        with self._open_table(path) as table:
            readers = [(side.parse_row, LabelReader(table, side)) for side in table.edit_columns]
            numbered_rows = _parse_rows(
                table,
                lambda cells: [
                    LabeledExample(read_edit(cells), *read_label(cells))
                    for read_edit, read_label in readers
                ],
            )
            if not numbered_rows:
                raise InputError("the file has no rows")
        for line_number, row in numbered_rows:
            self._source_locations.setdefault(row.edit, f"{path}: line {line_number}")
        provenance = detect_provenance(path)
        if provenance.has_task_rows:
            self._sources.add(attribution.HUMICROEDIT)
        if not provenance.is_task_file:
            self._sources.add(attribution.OWN_RATINGS)
        rows = [row for _, row in numbered_rows]
        # A file of pairs repeats an edit in every pair that contains it.
        return rows if len(readers) == 1 else list(dict.fromkeys(rows))

    def read_unlabeled_rows(self, path: DataPath) -> list[tuple[str, Edit]]:
        with self._open_table(path) as table:
            id_index = table.find_column(table.columns.id)

            def parse_row(cells: list[str]) -> list[tuple[str, Edit]]:
                row_id = "" if id_index is None else cells[id_index]
                return [(row_id, side.parse_row(cells)) for side in table.edit_columns]

            return [row for _, row in _parse_rows(table, parse_row)]

    def _open_table(self, path: DataPath) -> AbstractContextManager[TableReader]:
        real_path = os.path.realpath(str(path))
        if real_path in self._opened_paths:
            raise InputError(f"{path} is given twice; expected each file once")
        self._opened_paths.add(real_path)
        if detect_provenance(path).is_task_file:
            return open_table(path)
        return open_table(path, self._encoding, self._columns)


def _get_edit_key(edit: Edit) -> tuple[str, str]:
    return get_headline_key(edit), edit.edited.casefold()


def _is_directory_or_zip(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def _find_task_directory(path: Path) -> DataPath:
    try:
        root: DataPath = path if path.is_dir() else zipfile.Path(path)
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not a valid zip file") from None
    parents: list[DataPath] = [root, *root.iterdir()]
    for candidate in (root, *(parent / "subtask-1" for parent in parents)):
        if (candidate / "train.csv").exists():
            return candidate
    raise InputError(f"{path} contains neither train.csv nor subtask-1/train.csv")


def _parse_rows[T](
    table: TableReader, parse: Callable[[list[str]], list[T]]
) -> list[tuple[int, T]]:
    """Return each parsed item with its line number. The first invalid row raises `InputError`."""
    items: list[tuple[int, T]] = []
    for line_number, cells, error_message in table:
        try:
            if error_message:
                raise InputError(error_message)
            items += [(line_number, item) for item in parse(cells)]
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None
    return items


def _split_by_headline(rows: _Rows) -> tuple[_Rows, _Rows]:
    """Split into train and dev by the headlines' hashes, so that row order has no effect."""
    keys = {get_headline_key(row.edit) for row in rows if not row.from_funlines}
    if len(keys) < 2:
        raise InputError(f"data without a dev file requires at least 2 headlines; got {len(keys)}")
    ordered_keys = sorted(keys, key=lambda key: compute_digest([key]))
    dev_keys = set(ordered_keys[: max(1, round(len(keys) * _DEV_FRACTION))])
    return (
        [row for row in rows if get_headline_key(row.edit) not in dev_keys],
        [row for row in rows if get_headline_key(row.edit) in dev_keys and not row.from_funlines],
    )
