"""The cache: files named by all that went into them, each with a checksum beside it."""

import fcntl
import hashlib
import os
import shutil
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from opgen.diagnostics import OpgenError
from opgen.emit.writer import write_atomic

KEPT_DAYS = 30
_DAY = 24 * 60 * 60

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


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _offset(name: str) -> int:
    return zlib.crc32(name.encode())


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
        if name not in self._whole:
            record = self.folder / f"{name}.sum"
            with suppress(OSError):
                if record.read_bytes() == _checksum(self.folder / name):
                    self._whole.add(name)
                    if _age(record) > _DAY:
                        record.touch()  # which keeps it from being swept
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
    def workshop(self, names: Iterable[str]) -> Iterator[Path]:
        """An empty folder to build these files in. Other processes that want any of them wait."""
        work = self.folder / f"build-{os.urandom(8).hex()}"
        with _threads, (self.folder / "lock").open("ab") as locks:
            # Each name locks one byte. All processes lock in one order, so that none can deadlock.
            for offset in sorted(set(map(_offset, [*names, work.name]))):
                fcntl.lockf(locks, fcntl.LOCK_EX, 1, offset)
            self._sweep(locks)
            work.mkdir()
            try:
                yield work
            finally:
                shutil.rmtree(work, ignore_errors=True)

    def _sweep(self, locks: IO[bytes]) -> None:
        """Removes the folders of builds that were killed and, once a day, files that are long unused."""
        for work in self.folder.glob("build-" + "[0-9a-f]" * 16):
            with suppress(OSError):
                fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _offset(work.name))
                shutil.rmtree(work)
        swept = self.folder / "swept"
        if swept.exists() and _age(swept) < _DAY:
            return
        swept.touch()
        for path in [*self.folder.glob("*"), *self.folder.glob("include-*/**/*")]:
            record = path.with_name(f"{path.name}.sum")
            with suppress(OSError):
                if path.name != "lock" and _age(record if record.exists() else path) > KEPT_DAYS * _DAY:
                    path.unlink()
                    record.unlink()
