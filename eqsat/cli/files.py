"""Reading and writing the files that a command names. The name `-` is standard input or output."""

import contextlib
import io
import sys
from collections.abc import Iterator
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


def read_text(name: str) -> str:
    try:
        return read_bytes(name).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ProgramError(f"{shown_name(name)}: byte {error.start} is not UTF-8") from None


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
