import os
import sys

import pytest

from funny_runtime import InputError
from funny_runtime.utils.atomic_write import (
    create_directory_atomic,
    validate_output_path,
    write_atomic,
)

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and descriptors")


@needs_posix
def test_staging_directory_inherits_permissions(tmp_path):
    (directory := tmp_path / "model").mkdir(0o700)
    with create_directory_atomic(directory) as staging_dir:
        assert staging_dir.stat().st_mode & 0o777 == 0o700
        (staging_dir / "new").touch()
    assert directory.stat().st_mode & 0o777 == 0o700
    assert (directory / "new").exists()


@needs_posix
def test_write_atomic_writes_to_descriptor_through_symlink(tmp_path):
    with (log := tmp_path / "log").open("wb", buffering=0) as file:
        file.write(b"first ")
        (link := tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        write_atomic(link, "second ")
        file.write(b"third")
    assert log.read_text() == "first second third"


def test_validate_output_path_rejects_input_under_any_name(tmp_path):
    (run := tmp_path / "run").mkdir()
    (record := run / "run.json").touch()
    os.link(record, hard_link := tmp_path / "hard_link")
    for output, source in [
        (hard_link, record),
        (record, run),
        (run, record),
        (run / ".." / "run", run),
    ]:
        with pytest.raises(InputError, match="choose another name"):
            validate_output_path(output, [tmp_path / "missing", source])
    validate_output_path(run / "new.html", [record])
    validate_output_path(tmp_path / "run.html", [run, record])


@pytest.mark.parametrize("name", ["new.csv", "new/deeper/new.csv"])
def test_validate_output_path_rejects_new_path_inside_input_directory(tmp_path, name):
    with pytest.raises(InputError, match="is inside the input"):
        validate_output_path(tmp_path / name, [tmp_path])


def test_validate_output_path_rejects_read_only_file(tmp_path):
    (output := tmp_path / "out.csv").write_text("old")
    validate_output_path(output, [])
    output.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        validate_output_path(output, [])
    assert output.read_text() == "old"


def test_validate_output_path_compares_paths_when_inode_is_zero(tmp_path, monkeypatch):
    (source := tmp_path / "in.csv").touch()
    (output := tmp_path / "out.csv").touch()
    stat = os.stat

    def stat_without_inode(*arguments, **options):
        mode, _, *fields = stat(*arguments, **options)
        return os.stat_result((mode, 0, *fields))

    monkeypatch.setattr(os, "stat", stat_without_inode)
    validate_output_path(output, [source])
    for path in (source, tmp_path):
        with pytest.raises(InputError, match="choose another name"):
            validate_output_path(source, [path])
