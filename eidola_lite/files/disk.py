"""Bytes and text on disk: gzip, encodings, limits, atomic writes and the bundled folders."""

from __future__ import annotations

import codecs
import gzip
import json
import os
import re
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from eidola_lite.errors import InputError, quoted
from eidola_lite.files import guard
from eidola_lite.files.inputs import record_written
from eidola_lite.runtime.bundled import bundled_folder

PathLike = str | os.PathLike[str]

MOST_BYTES = 4 * 2**30
MOST_GZIP_RATIO = 300
"""Real traces unpack to 10 to 30 times their size. Past 64 MiB, more than this is refused."""
_LEAST_UNPACKED, _BLOCK = 2**26, 2**20
GZIP_MARK = b"\x1f\x8b"


def _as_windows_1252(error: Any) -> tuple[str, int]:
    """Excel and old editors on Windows write µ and é as single bytes, which are not UTF-8."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as-windows-1252", _as_windows_1252)


def as_path(path: PathLike) -> Path:
    """A path as the user gave it, with `~` expanded. As in a shell, `~name` stays where there is no such user."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"{quoted(path)} is no path")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def exists(path: PathLike) -> bool:
    """Whether a path exists. Text that could not even be a path does not."""
    return bool(str(path)) and "\0" not in str(path) and os.path.exists(as_path(path))  # noqa: PTH110


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Turn an error of the operating system into one of ours, which gives `message` and then the cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{message}: {error.strerror or error}") from None


def read_bytes(path: PathLike, head: int | None = None) -> bytes:
    """A file's content, or its first `head` bytes, unpacked if it is gzipped."""
    guard.before_reading(as_path(path))
    return peek(path, head)


def peek(path: PathLike, head: int | None) -> bytes:
    """As `read_bytes`, for a file that is no input."""
    with failing_as("cannot read the file"), as_path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MOST_BYTES:
            raise InputError(f"the file is larger than the limit of {MOST_BYTES >> 30} GiB")
        if not file.peek(2).startswith(GZIP_MARK):
            return file.read(head)
        try:
            with gzip.GzipFile(fileobj=file) as unpacked:
                return _unpack(unpacked, size) if head is None else unpacked.read(head)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the gzip file is cut off or damaged ({error})") from None


def _unpack(file: gzip.GzipFile, packed: int) -> bytes:
    most_blocks = min(max(_LEAST_UNPACKED, packed * MOST_GZIP_RATIO), MOST_BYTES) // _BLOCK
    blocks = list(islice(iter(partial(file.read, _BLOCK), b""), most_blocks))
    if file.read(1):
        raise InputError(f"the gzip file unpacks to over {most_blocks:,} MiB. If it is genuine, unpack it first")
    return b"".join(blocks)


def decode(content: bytes, errors: str = "as-windows-1252") -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return content.decode(json.detect_encoding(content), errors)


def as_text(content: bytes, errors: str = "as-windows-1252") -> str:
    """Text with its line ends as `\\n`, and without the Markdown fence that a paste may bring. Line numbers stay."""
    text = re.sub(r"\r{1,2}\n|\r", "\n", decode(content, errors)).rstrip("\x1a")
    if fence := re.match(r"\s*```\w* *\n", text):
        return "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    return text


def refuse_nul(text: str) -> None:
    """Raise an error that names the line, if the text holds a NUL character. Editors don't show one."""
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(f"line {line}: the text holds a NUL character, as a crash or a bad copy leaves. Remove it")


def read_text(path: PathLike) -> str:
    """The text of a file, however it was saved."""
    return as_text(read_bytes(path))


def check_writable(path: PathLike) -> Path:
    """Refuse a file that could not be written, and leave the disk as it is. Returns the file behind any links."""
    target = Path(os.path.realpath(as_path(path)))
    with failing_as(f"{path}: cannot write the file"):
        if str(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise InputError(f"{path or quoted('')}: cannot write here: it is a folder or a device")
        if target.is_symlink():
            raise InputError(f"{path}: cannot write the file: its links go round in a loop")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{path}: cannot write the file: it is read-only")
        tempfile.TemporaryFile(dir=target.parent).close()
    return target


def check_fillable(folder: PathLike) -> None:
    """Refuse a folder that could not be made or written in, and leave the disk as it is."""
    target = Path(os.path.realpath(as_path(folder)))
    with failing_as(f"{folder}: cannot make the folder"):
        tempfile.TemporaryFile(dir=next(filter(Path.exists, [target, *target.parents]))).close()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. It keeps the old one's permissions."""
    target = check_writable(path)
    guard.before_writing(target)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with failing_as(f"{path}: cannot write the file"):
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    record_written(target)


def write_text(path: PathLike, content: str) -> None:
    """Write UTF-8 atomically, gzipped if the name ends in `.gz`."""
    data = content.encode("utf-8", "replace")
    with replacing(path) as file:
        file.write(gzip.compress(data, mtime=0) if str(path).endswith(".gz") else data)


def make_folder(path: PathLike) -> None:
    """Make a folder and those above it, unless they exist."""
    with failing_as(f"{path}: cannot make the folder"):
        as_path(path).mkdir(parents=True, exist_ok=True)


def bundled(folder: str) -> dict[str, Path]:
    """The .yaml files and the folders in `topologies/` or `traces/` by name, from the wheel or from a checkout."""
    return {
        path.stem: path for path in sorted(bundled_folder(folder).iterdir()) if path.suffix == ".yaml" or path.is_dir()
    }
