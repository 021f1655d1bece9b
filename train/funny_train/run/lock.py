"""Locks a run directory and checks its fingerprint, so that no other run is overwritten."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import tomli_w

from funny_runtime import InputError
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.filenames import CHECKPOINT_FILENAME, METADATA_FILENAME, TUNING_FILENAME
from funny_train.migrations import fill_missing_revision
from funny_train.recipe import Recipe, read_settings, serialize_recipe, validate_recipe

RECIPE_FILENAME = "recipe.toml"
LOCK_FILENAME = ".lock"

# The first line of a stored recipe.toml is this prefix and the data fingerprint.
_FINGERPRINT_PREFIX = "# Fitted to the rows "

# The data fingerprint, and what was trained on that data: a recipe, or a base model's hash.
RunIdentity = tuple[str, object]


def read_run_fingerprint(directory: Path) -> str | None:
    """Return the data fingerprint of the fit started in `directory`, or None if there is none."""
    path = directory / RECIPE_FILENAME
    header = path.read_text("utf-8", errors="replace").partition("\n")[0] if path.is_file() else ""
    is_header = header.startswith(_FINGERPRINT_PREFIX)
    return header.removeprefix(_FINGERPRINT_PREFIX) if is_header else None


@contextmanager
def acquire_run_directory(directory: Path, recipe: Recipe, fingerprint: str) -> Iterator[None]:
    """Hold `directory` for fitting `recipe` on the data with this `fingerprint`.

    Raises:
        InputError: As `lock_run_directory` does.
    """
    settings = serialize_recipe(recipe)

    def read_identity() -> RunIdentity | None:
        if (stored_fingerprint := read_run_fingerprint(directory)) is None:
            return None
        try:
            stored = read_settings(str(directory / RECIPE_FILENAME))
            return stored_fingerprint, validate_recipe(fill_missing_revision(stored, settings))
        except InputError:  # An invalid recipe matches no recipe.
            return stored_fingerprint, None

    with lock_run_directory(directory, (fingerprint, recipe), read_identity) as is_same_run:
        if not is_same_run:
            header = f"{_FINGERPRINT_PREFIX}{fingerprint}\n"
            write_atomic(directory / RECIPE_FILENAME, header + tomli_w.dumps(settings))
        yield


@contextmanager
def lock_run_directory(
    directory: Path,
    identity: RunIdentity,
    read_identity: Callable[[], RunIdentity | None],
    partial_filenames: Collection[str] = (),
) -> Iterator[bool]:
    """Lock `directory` for one run, and yield whether that run was already started in it.

    Args:
        directory: Must be absent, empty, or contain this run or one that saved no progress.
        identity: The identity of the requested run.
        read_identity: Returns the identity stored in `directory`, or None if there is none.
        partial_filenames: What an interrupted run can leave before it stores its identity.

    Raises:
        InputError: The directory contains other files or another run, or is locked.
    """

    def validate_directory() -> bool:
        stored = read_identity()
        if stored is None:
            names = {path.name for path in directory.iterdir()}
            if unknown := names - {LOCK_FILENAME, *partial_filenames}:
                raise InputError(
                    f"{directory} contains other files, such as {min(unknown)!r}; "
                    "expected a new or empty directory"
                )
        elif stored != identity and (
            _is_finished(directory) or (directory / CHECKPOINT_FILENAME).exists()
        ):
            difference = "another recipe or model" if stored[1] != identity[1] else "other data"
            raise InputError(
                f"{directory} contains a run with {difference}; delete it or use a new directory"
            )
        return stored == identity

    directory.mkdir(parents=True, exist_ok=True)
    # Validate first: an unrelated directory must get no lock file, and a finished run needs none.
    if validate_directory() and _is_finished(directory):
        yield True
        return
    with lock_directory(directory):
        yield validate_directory()


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Take the operating system's lock on `directory`, or raise `InputError` if it is held."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK_FILENAME)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another fit is running in {directory}; wait for it or use a new directory"
        ) from None
    try:
        yield
    finally:
        lock.release()
    # Deleting the lock file of an unfinished run could let two processes lock different inodes.
    if _is_finished(directory):
        with suppress(OSError):
            (directory / LOCK_FILENAME).unlink()


def _is_finished(directory: Path) -> bool:
    return (directory / METADATA_FILENAME).exists() or (directory / TUNING_FILENAME).exists()
