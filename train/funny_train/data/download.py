"""Downloads public files into the user's cache directory."""

import hashlib
import http.client
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from funny_runtime import FunnyError
from funny_runtime.model.registry import get_cache_dir
from funny_train.progress import create_progress_bar

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    """A public file with a maximum size and a checksum in the form `algorithm:hex`."""

    filename: str
    url: str
    max_bytes: int
    checksum: str
    own_copy_option: str

    @property
    def path(self) -> Path:
        """The file's path in the cache."""
        return get_cache_dir() / self.filename

    def is_cached(self) -> bool:
        """Return whether the cache contains the file with the expected checksum."""
        return self.path.is_file() and self._compute_checksum(self.path) == self.checksum

    def fetch(self, url: str | None = None) -> Path:
        """Download the file unless it is cached, from the mirror `url` if one is given."""
        url = url or self.url
        if not self.is_cached():
            with download_to_temp_file(url, self.max_bytes, self.own_copy_option) as temp_path:
                if (checksum := self._compute_checksum(temp_path)) != self.checksum:
                    raise FunnyError(
                        f"{url} is not the expected file: its checksum is {checksum}, expected "
                        f"{self.checksum}; retry, or pass your own copy with {self.own_copy_option}"
                    )
                temp_path.replace(self.path)
        return self.path

    def _compute_checksum(self, path: Path) -> str:
        algorithm = self.checksum.partition(":")[0]
        with path.open("rb") as file:
            return f"{algorithm}:{hashlib.file_digest(file, algorithm).hexdigest()}"


TASK_DATASET = RemoteFile(
    filename="semeval-2020-task-7-dataset.zip",
    url="https://cs.rochester.edu/u/nhossain/semeval-2020-task-7-dataset.zip",
    max_bytes=1_621_456,
    checksum="sha256:12a6cbf28c8b698ad80be42a65ac867b57e4c71662eedab607805e167ba791ab",
    own_copy_option="--data",
)


@contextmanager
def download_to_temp_file(url: str, max_bytes: int, own_copy_option: str) -> Iterator[Path]:
    """Download `url` to a temporary file in the cache. The caller verifies the content.

    `own_copy_option` is the option or environment variable that an error message suggests.
    """
    get_cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=get_cache_dir()) as temp_directory:
        path = Path(temp_directory, "file")
        try:
            _copy_url(url, path, max_bytes)
        except (OSError, ValueError, EOFError, http.client.HTTPException) as error:
            mirror_hint = "name a mirror with --url" if own_copy_option[0] == "-" else "retry"
            raise FunnyError(
                f"could not download {url} ({error}); {mirror_hint}, "
                f"or pass your own copy with {own_copy_option}"
            ) from None
        yield path


def _copy_url(url: str, path: Path, max_bytes: int) -> None:
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        path.open("wb") as file,
        create_progress_bar("downloading", 0, "B") as progress_bar,
    ):
        progress_bar.unit_scale = True
        while chunk := response.read(1 << 16):
            if file.tell() + len(chunk) > max_bytes:
                raise ValueError(f"not the expected file: it exceeds {max_bytes:,} bytes")
            progress_bar.update(file.write(chunk))
