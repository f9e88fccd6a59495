"""Reading and writing the files that a command names. The name `-` is standard input or output."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from eqsat.errors import ProgramError
from eqsat.replacing import replacing


def report_error(error: object) -> None:
    """As one line on standard error."""
    print(" ".join(line.strip() for line in str(error).splitlines()), file=sys.stderr)


def shown_name(name: str) -> str:
    """What errors call an input."""
    return "<stdin>" if name == "-" else name


def read_bytes(name: str) -> bytes:
    return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()


def check_output(name: str | Path | None, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is one of the inputs."""
    if name is None or name == "-":
        return
    if name == "":
        raise ProgramError("the name of the output file is empty")
    path = Path(name)
    if path.is_file():
        for given in inputs:
            if given != "-" and os.path.exists(given) and path.samefile(given):
                raise ProgramError(f"{name}: the output would overwrite the input {given}; choose another name")
    if code := _obstacle(os.fspath(name)):
        raise OSError(code, os.strerror(code), name)


def _obstacle(name: str) -> int | None:
    if os.path.isdir(name) or name.endswith(os.sep):
        return errno.EISDIR
    if os.path.exists(name):
        if not os.access(name, os.W_OK):
            return errno.EACCES
        if not os.path.isfile(name):
            return None
    folder = os.path.dirname(os.path.realpath(name))
    if not os.path.isdir(folder):
        return errno.ENOTDIR if os.path.exists(folder) else errno.ENOENT
    return None if os.access(folder, os.W_OK) else errno.EACCES


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), error.filename) from None


@contextlib.contextmanager
def open_output(name: str) -> Iterator[BinaryIO]:
    """A stream whose bytes take the file's place only if the block ends without an error."""
    if name != "-":
        with replacing(name) as stream:
            yield stream
        return
    with io.BytesIO() as buffer:
        yield buffer
        sys.stdout.flush()
        sys.stdout.buffer.write(buffer.getvalue())


def write_output(name: str, content: str | bytes) -> None:
    with open_output(name) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
