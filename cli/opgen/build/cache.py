"""The cache: files named by all that went into them, each with a checksum beside it."""

import fcntl
import hashlib
import os
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opgen.diagnostics import OpgenError
from opgen.emit.writer import write_atomic

# A file lock belongs to the whole process, so its threads need one of their own.
_threads = threading.Lock()
os.register_at_fork(after_in_child=_threads._at_fork_reinit)  # type: ignore[attr-defined]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:24]


def default_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("OPGEN_CACHE") or Path(home, "opgen")).expanduser().absolute()


def _checksum(path: Path) -> bytes:
    value = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            value = zlib.crc32(block, value)
    return b"%d %08x" % (path.stat().st_size, value)


class Cache:
    def __init__(self) -> None:
        # What is here gets loaded and run, so no one else may write to it.
        self.folder = default_folder() / f"user-{os.getuid()}"
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        status = self.folder.lstat()
        if status.st_uid != os.getuid() or self.folder.is_symlink():
            raise OpgenError(f"the cache {self.folder} is not yours; set OPGEN_CACHE to a folder of your own")
        if status.st_mode & 0o077:
            self.folder.chmod(0o700)
        self._whole: set[str] = set()

    def has(self, name: str) -> bool:
        """False too for a file that is damaged, so that it is built again."""
        try:
            if name in self._whole or (self.folder / f"{name}.sum").read_bytes() == _checksum(
                self.folder / name
            ):
                self._whole.add(name)
        except OSError:
            return False
        return name in self._whole

    def adopt(self, path: Path, name: str) -> None:
        checksum = _checksum(path)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(self.folder / name)
        write_atomic(self.folder / f"{name}.sum", checksum)

    def put(self, name: str, data: bytes) -> Path:
        if not self.has(name):
            write_atomic(self.folder / name, data)
            write_atomic(self.folder / f"{name}.sum", _checksum(self.folder / name))
        return self.folder / name

    @contextmanager
    def locked(self, names: Iterable[str]) -> Iterator[None]:
        """Makes other processes that want these files wait for them. Each name locks one byte."""
        with _threads, (self.folder / "lock").open("ab") as stream:
            for offset in sorted({zlib.crc32(name.encode()) for name in names}):
                fcntl.lockf(stream, fcntl.LOCK_EX, 1, offset)
            yield
