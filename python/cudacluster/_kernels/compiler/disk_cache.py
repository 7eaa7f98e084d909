"""Keeps compiled kernels in a folder that only this user can write to.

Any number of processes may share the folder. A file appears whole, by a rename, and starts with a
digest of its contents. A cache that cannot be read or written only misses.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

MAX_SIZE = 64 * 2**20
_DIGEST_SIZE = hashlib.sha256().digest_size


def default_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    home = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    return Path(home, "cudacluster", "kernels")


class DiskCache:
    def __init__(self, folder: Path, max_size: int = MAX_SIZE) -> None:
        self._folder = folder
        self._max_size = max_size
        self._room = 0  # So many bytes may be written before the folder is measured again.

    def _path(self, key: bytes) -> Path:
        """Raises OSError unless the folder is private, since its files are run as code."""
        if not self._folder.is_absolute():
            raise FileNotFoundError("the user has no home")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self._folder.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"others may write to {self._folder}")
        return self._folder / hashlib.sha256(key).hexdigest()

    def read(self, key: bytes) -> bytes | None:
        try:
            path = self._path(key)
            contents = path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            path.touch()
        digest, data = contents[:_DIGEST_SIZE], contents[_DIGEST_SIZE:]
        return data if digest == hashlib.sha256(data).digest() else None

    def write(self, key: bytes, data: bytes) -> None:
        with suppress(OSError):
            path = self._path(key)
            descriptor, temporary = tempfile.mkstemp(dir=self._folder)
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(temporary, path)
            self._room -= len(data)
            if self._room < 0:
                self._trim()

    def _trim(self) -> None:
        """Removes the files that were used longest ago, and so any that a failed write has left."""
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        self._room = self._max_size // 16
        total = self._room
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._max_size:
                path.unlink(missing_ok=True)
