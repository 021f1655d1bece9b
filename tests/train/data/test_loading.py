import re
import shutil
from pathlib import Path

import pytest

from funny_runtime import InputError
from funny_runtime.tables.schema import ColumnConfig
from funny_train.data.dataset import get_grade_distribution, get_headline_key
from funny_train.data.loading import load_data, load_ratings
from helpers import SHARED, make_rows, needs_real_data, write_csv


@pytest.fixture
def task_zip(data_dir, tmp_path):
    shutil.copytree(data_dir, tmp_path / "task" / "top" / "subtask-1")
    shutil.make_archive(tmp_path / "served" / "task", "zip", tmp_path / "task")
    return tmp_path / "served" / "task.zip"


def test_load_data_reads_zip_like_directory(task_zip, data):
    zipped = load_data([task_zip])
    assert (zipped.train, zipped.dev, zipped.test) == (data.train, data.dev, data.test)


def test_load_data_splits_by_headline_without_dev_file(tmp_path):
    rows = [(row[1], row[2], row[4]) for row in make_rows(300)]
    data = load_data([write_csv(tmp_path / "own.csv", rows, ["original", "edit", "meanGrade"])])
    train, dev = ({get_headline_key(row.edit) for row in part} for part in (data.train, data.dev))
    assert not train & dev
    assert len(data.train) + len(data.dev) == 300
    assert 0.1 < len(dev) / len(train | dev) < 0.2


def test_load_data_removes_dev_rows_from_train(tmp_path):
    rows = make_rows(20)
    data = load_data([write_csv(tmp_path / "a.csv", rows)], write_csv(tmp_path / "b.csv", rows[:5]))
    assert (len(data.train), len(data.dev)) == (15, 5)


def test_load_data_error_names_file_and_line(tmp_path):
    path = write_csv(tmp_path / "own.csv", [*make_rows(2), [9, "no marker", "x", "0", 0]])
    with pytest.raises(InputError, match=r"own.csv: line 4: .*no marker"):
        load_data([path])


def test_load_data_detects_funlines_and_rejects_repeated_file(data_dir, tmp_path):
    extra = write_csv(tmp_path / "train_funlines.csv", [[1, "Cat <naps/>", "votes", "3", 0.6]])
    assert sum(row.from_funlines for row in load_data([data_dir, extra]).train) == 1
    with pytest.raises(InputError, match="twice"):
        load_data([data_dir, data_dir / "train.csv"])


@pytest.fixture
def task_directory(data_dir, tmp_path):
    return shutil.copytree(data_dir, tmp_path / "subtask-1")


def test_column_options_apply_only_to_user_files(task_directory, task_zip, data, tmp_path):
    own = tmp_path / "own.csv"
    own.write_text("title,word,stars\nCafé <opens/> late,dances,5\n", "cp1252")
    columns = ColumnConfig(original="title", edit="word", label="stars", scale=(1, 5))
    for copy in (task_directory, task_zip):
        combined = load_data([copy, own], encoding="cp1252", columns=columns)
        assert (combined.train[:-1], combined.dev, combined.test) == (
            data.train,
            data.dev,
            data.test,
        )
        assert (combined.train[-1].edit.edited, combined.train[-1].score) == ("Café dances late", 3)
        assert combined.sources == ("humicroedit", "own")


def test_label_column_option_applies_to_modified_task_file(task_directory):
    rows = [[*row, 1.5] for row in make_rows(40)]
    header = ["id", "original", "edit", "grades", "meanGrade", "mine"]
    data = load_data(
        [write_csv(task_directory / "train.csv", rows, header)], columns=ColumnConfig(label="mine")
    )
    assert {row.score for row in data.train} == {1.5}
    assert data.sources == ("humicroedit", "own")


def test_sources_include_task_for_any_path_form(task_directory, data_dir, monkeypatch):
    assert load_data([task_directory / "train.csv"]).sources == ("humicroedit",)
    assert load_data([data_dir]).sources == ("own",)
    monkeypatch.chdir(task_directory)
    assert load_data([Path("train.csv")]).sources == ("humicroedit",)


@needs_real_data
def test_sources_include_task_for_renamed_excerpt(tmp_path):
    lines = (SHARED / "humicroedit/subtask-1/train.csv").read_bytes().splitlines()
    (tmp_path / "some.csv").write_bytes(b"\r\n".join(lines[:50]))
    assert load_data([tmp_path / "some.csv"]).sources == ("humicroedit",)


def test_load_data_reads_replaced_column_layout(tmp_path):
    rows = make_rows(60)
    plain_rows = [
        [re.sub("<|/>", "", headline), re.search("<(.*)/>", headline)[1], word, label]
        for _, headline, word, _, label in rows
    ]
    marked_rows = [[headline, word, label] for _, headline, word, _, label in rows]
    marked = write_csv(tmp_path / "marked.csv", marked_rows, ["original", "edit", "meanGrade"])
    expected = load_data([marked])
    for name, columns in [("replaced", ColumnConfig()), ("old", ColumnConfig(replaced="old"))]:
        path = write_csv(tmp_path / "own.csv", plain_rows, ["original", name, "edit", "meanGrade"])
        actual = load_data([path], columns=columns)
        assert (actual.train, actual.dev) == (expected.train, expected.dev)


def test_load_ratings_does_not_pad_grades_of_three_judges(tmp_path):
    rows = [["Mayor <opens/> bridge", "eats", "333", 3], ["Bank <loses/> plan", "eats", "210", 1]]
    path = write_csv(tmp_path / "own.csv", rows, ["original", "edit", "grades", "meanGrade"])
    first, second = load_ratings([path]).train
    assert (first.score, first.counts) == (3, (0, 0, 0, 3))
    assert get_grade_distribution(second) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
