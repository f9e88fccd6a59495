"""Writes a file whole or not at all."""

import contextlib
import errno
import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(name: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes take the file's place only if the block ends without an error."""
    path = Path(name)
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with io.BytesIO() as buffer:
            yield buffer
            try:
                path.write_bytes(buffer.getvalue())
            except OSError as error:
                raise OSError(error.errno, error.strerror, os.fspath(name)) from None
        return
    if path.exists() and not os.access(path, os.W_OK):  # renaming a draft over it would succeed
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(name))
    path = path.resolve()  # a symbolic link stays one
    draft = path.with_name(f".eqsat-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(name)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
