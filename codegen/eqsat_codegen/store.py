"""The cache directory: a bounded map from keys to bytes, which may lose an entry but never gives a damaged one."""

import contextlib
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable
from pathlib import Path

MAX_BYTES = 512 << 20
MAX_ENTRIES = 2048
_SUFFIX, _UNFINISHED = ".eqsat-entry", ".eqsat-partial"  # the directory may hold other files, which are left alone
_ABANDONED_SECONDS = 3600
_CHECKSUM_BYTES = 32
_WRITES_A_TRIM = 32


def cache_directory() -> Path:
    if chosen := os.environ.get("EQSAT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "eqsat")


def source_stamp(directories: Iterable[str]) -> str:
    """Changes when a source file under the directories does, by the test that Python uses for its own bytecode."""
    pending, found = list(directories), []
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.name.endswith((".py", ".json")):
                    status = entry.stat()
                    found.append((entry.path, status.st_size, status.st_mtime_ns))
                elif entry.name != "__pycache__" and entry.is_dir():
                    pending.append(entry.path)
    return hashlib.sha256(repr(sorted(found)).encode()).hexdigest()


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            # An entry is code that will run, so it counts only if nobody else can have written it.
            private = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if not private or not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used entries go first
    return payload


def write(key: str, payload: bytes) -> None:
    if len(payload) > MAX_BYTES // 4:
        return
    path = _path(key)
    partial = path.with_name(os.urandom(12).hex() + _UNFINISHED)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.writelines((_checksum(key, payload), payload))
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
        # Listing a full directory takes milliseconds, so only one write in several does, and every large one.
        if len(payload) > MAX_BYTES // _WRITES_A_TRIM**2 or os.urandom(1)[0] % _WRITES_A_TRIM == 0:
            _trim(path.parent)


def _path(key: str) -> Path:
    return cache_directory() / (hashlib.sha256(key.encode()).hexdigest()[:40] + _SUFFIX)


def _checksum(key: str, payload: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(payload)
    return digest.digest()


def _trim(directory: Path) -> None:
    kept = []
    with os.scandir(directory) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # another process may be trimming too
                if entry.name.endswith(_SUFFIX):
                    kept.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
                elif entry.name.endswith(_UNFINISHED) and time.time() - entry.stat().st_mtime > _ABANDONED_SECONDS:
                    os.unlink(entry.path)
    total = 0
    for count, (_, size, path) in enumerate(sorted(kept, reverse=True)):
        total += size
        if total > MAX_BYTES or count >= MAX_ENTRIES:
            with contextlib.suppress(OSError):
                os.unlink(path)
