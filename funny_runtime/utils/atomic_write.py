"""Writes files and directories atomically, and rejects an output that would destroy an input."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from funny_runtime.errors import InputError

_DESCRIPTOR_PATH = re.compile(r"/(?:dev|proc/(?P<pid>\d+)(?:/task/\d+)?)/fd/(?P<descriptor>\d+)")
_MAX_SYMLINK_DEPTH = 40


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` only if the block succeeds.

    A pipe, a device or an open descriptor such as `/dev/stderr` is written to, not replaced.
    """
    with _report_errors_as(path):
        stream = _open_stream(path)
    if stream:
        with stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    temp_path = _make_temp_path(target)
    try:
        with _report_errors_as(path):
            file = temp_path.open("xb")
        with file:
            _copy_permissions(target, temp_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        with _report_errors_as(path):
            temp_path.replace(target)
    finally:
        temp_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Atomically write bytes, or text as UTF-8."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def create_directory_atomic(path: Path) -> Iterator[Path]:
    """Yield an empty staging directory that replaces `path` only if the block succeeds.

    It gets the permissions of the directory that it replaces before anything is written to it.
    """
    target = Path(os.path.realpath(path))
    staging_dir, backup_dir = _make_temp_path(target), _make_temp_path(target)
    staging_dir.mkdir(parents=True)
    try:
        _copy_permissions(target, staging_dir)
        yield staging_dir
        if target.exists():
            target.rename(backup_dir)
        staging_dir.rename(target)
    finally:
        if backup_dir.exists() and not target.exists():
            backup_dir.rename(target)
        for directory in (staging_dir, backup_dir):
            shutil.rmtree(directory, ignore_errors=True)


def validate_output_path(output: Path | int, inputs: Iterable[Path | int]) -> None:
    """Reject an output that must not or cannot be replaced, under any name or link.

    Args:
        output: The file or directory to be written, or an open descriptor.
        inputs: The files, directories and descriptors that the command reads.

    Raises:
        InputError: `output` is read-only, is an input, is inside one, or contains one.
        OSError: `output` cannot be opened for writing, as when Excel has it open on Windows.
    """
    output_chain = _get_identity_chain(output)
    for source in inputs:
        input_chain = _get_identity_chain(source)
        if not output_chain or not input_chain:
            continue
        name = "file" if isinstance(source, int) else source
        if input_chain[0] == output_chain[0]:
            raise InputError(f"the output is the input {name}; choose another name")
        if input_chain[0] in output_chain:
            raise InputError(f"the output {output} is inside the input {name}; choose another name")
        if output_chain[0] in input_chain:
            raise InputError(f"the output {output} contains the input {name}; choose another name")
    if isinstance(output, Path) and output.is_file() and not _find_descriptor(output):
        # Renaming over a file ignores its mode, and so does opening it as root.
        if not (output.stat().st_mode & 0o222 and os.access(output, os.W_OK)):
            raise InputError(f"the output {output} is read-only; choose another name")
        output.open("ab").close()


def _get_identity_chain(path: Path | int) -> list[object]:
    """Identify a file or directory, and then each of its ancestors. A stream has no identity."""
    with suppress(OSError):
        mode = os.stat(path).st_mode  # noqa: PTH116  (`path` may be a descriptor)
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return []
    if isinstance(path, int):
        return [_get_identity(path)]
    resolved = Path(os.path.realpath(path))
    return list(map(_get_identity, (resolved, *resolved.parents)))


def _get_identity(path: Path | int) -> object:
    """Return (device, inode), or `path` if it does not exist or its file system has no inodes."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116  (`path` may be a descriptor)
        if status.st_ino:
            return status.st_dev, status.st_ino
    return path


def _find_descriptor(path: Path) -> re.Match[str] | None:
    """Follow symbolic links from `path`, and match the first that names an open descriptor."""
    current = path.absolute()
    for _ in range(_MAX_SYMLINK_DEPTH):
        current = Path(os.path.realpath(current.parent), current.name)
        if (match := _DESCRIPTOR_PATH.fullmatch(str(current))) or not current.is_symlink():
            return match
        current = current.parent / current.readlink()
    return None


def _open_stream(path: Path) -> BinaryIO | None:
    """Open `path` if it cannot be replaced. Replacing the file behind `2>>log` would erase it."""
    if match := _find_descriptor(path):
        if match["pid"] in (None, str(os.getpid())):
            return os.fdopen(os.dup(int(match["descriptor"])), "wb")
        return path.open("ab")
    return path.open("wb") if path.exists() and not path.is_file() else None


def _copy_permissions(source: Path, destination: Path) -> None:
    if not source.exists():
        return
    if sys.platform != "win32":
        with suppress(OSError):  # Only a member of a group may assign a file to it.
            os.chown(destination, -1, source.stat().st_gid)
    shutil.copymode(source, destination)


@contextmanager
def _report_errors_as(path: Path) -> Iterator[None]:
    """Make an OSError name `path`, not the temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _make_temp_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
