"""Progress bars, written to stderr and only if it is a terminal."""

from typing import NoReturn

from tqdm import tqdm


def create_progress_bar(label: str, total: int, unit: str, initial: int = 0) -> "tqdm[NoReturn]":
    """Create a progress bar that counts from `initial` to `total`."""
    return tqdm(desc=label, total=total, initial=initial, unit=unit, disable=None, leave=False)
