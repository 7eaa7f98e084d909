"""Keeps compiled kernels in a folder that only this user can write to.

Any number of processes may share the folder. A file appears whole, by a rename, and starts with a
digest of its contents. A cache that cannot be read or written only misses.
"""

import hashlib
import os
from contextlib import suppress

MAX_SIZE = 64 * 2**20
_DIGEST_SIZE = hashlib.sha256().digest_size


def default_folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME", "")
    home = base if os.path.isabs(base) else os.path.expanduser("~/.cache")
    return os.path.join(home, "cudacluster", "kernels")


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class DiskCache:
    def __init__(self, folder: str, max_size: int = MAX_SIZE) -> None:
        self._folder = folder
        self._max_size = max_size
        self._room = 0  # So many bytes may be written before the folder is measured again.

    def _path(self, key: bytes) -> str:
        """Raises OSError unless the folder is private, since its files are run as code."""
        if not os.path.isabs(self._folder):
            raise FileNotFoundError("the user has no home")
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        status = os.stat(self._folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"others may write to {self._folder}")
        return os.path.join(self._folder, hashlib.sha256(key).hexdigest())

    def read(self, key: bytes) -> bytes | None:
        try:
            path = self._path(key)
            with open(path, "rb") as file:
                digest, data = file.read(_DIGEST_SIZE), file.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        return data if digest == hashlib.sha256(data).digest() else None

    def write(self, key: bytes, data: bytes) -> None:
        with suppress(OSError):
            path = self._path(key)
            temporary = f"{path}.{os.urandom(8).hex()}"
            with open(temporary, "xb", opener=_open_private) as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(temporary, path)
            self._room -= len(data)
            if self._room < 0:
                self._trim()

    def _trim(self) -> None:
        """Removes the files that were used longest ago, and so any that a failed write has left."""
        files = []
        for entry in list(os.scandir(self._folder)):
            with suppress(FileNotFoundError):
                status = entry.stat()
                files.append((status.st_mtime_ns, status.st_size, entry.path))
        self._room = self._max_size // 16
        total = self._room
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._max_size:
                with suppress(FileNotFoundError):
                    os.unlink(path)
