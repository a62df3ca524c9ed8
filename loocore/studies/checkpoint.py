"""A study in progress, as a journal to which each finished piece is appended once.

The file is a line with its version, the length that is known to be on disk, and records: the settings, then
the pieces. Past that length a broken record is a write that was cut short, and is dropped; before it, the
file is damaged.
"""

import json
import os
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from loocore.studies import files, locks, storage
from loocore.studies.experiment import Piece
from loocore.studies.storage import Settings

_FIRST_LINES = {version: b"loocore checkpoint %d\n" % version for version in range(1, storage.VERSION + 1)}
_START = len(_FIRST_LINES[1])
_LENGTH = struct.Struct("<QQ")  # a length and its complement
_RECORD = struct.Struct("<QI")  # the length and CRC-32 of what follows
_PLACE = struct.Struct("<qq")  # a piece's n and start
_SYNC_SECONDS = 1.0
_UNTOUCHED = "It was left as it is"


def is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(_START) in _FIRST_LINES.values()


@contextmanager
def open_checkpoint(path: Path) -> Iterator["Checkpoint"]:
    """Unless it holds a finished study, which is only read, the file must be writable and not in use."""
    files.remove_leftovers(path)
    with ExitStack() as stack:
        if not path.is_file() or is_journal(path):
            files.check_writable(path)
            try:
                stack.enter_context(files.reserved(path))
            except locks.LockedError:
                raise ValueError(
                    f"the checkpoint {path} is in use by a study that is still running"
                ) from None
        journal = Checkpoint(path.absolute())  # a sampler may change the working folder
        stack.callback(journal.close)
        yield journal


class Checkpoint:
    """Reads a journal or a finished study at `path`. Nothing is written before the first `append`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings: Settings | None = None
        self._finished: storage.Stored | None = None
        self._file: BinaryIO | None = None
        self._end = 0  # of the last whole record
        self._synced = time.monotonic()
        if path.exists() and is_journal(path):
            self.settings = json.loads(next(self._records()))
        elif path.exists():
            self._finished = storage.read(path)
            self.settings = self._finished.settings

    def claim(self, settings: Settings) -> Iterator[Piece]:
        """The work that is already done, if it was done with these settings."""
        found, self.settings = self.settings, settings
        if found is None:
            return
        if changed := storage.differences(found, settings):
            raise self.refusal(", ".join(changed))
        if self._finished is not None:
            for n, estimates, risks in zip(settings["sizes"], *self._finished[1:], strict=True):
                yield Piece(n, 0, estimates, risks)
            return
        records = self._records()
        next(records)
        for record in records:
            estimates, risks = np.frombuffer(record, "<f8", offset=_PLACE.size).reshape(2, -1)
            n, start = _PLACE.unpack_from(record)
            yield Piece(n, start, estimates, risks)

    @property
    def is_finished(self) -> bool:
        return self._finished is not None

    @property
    def is_empty(self) -> bool:
        return self._end == 0

    def start_again(self) -> None:
        """Let the next `append` replace the journal."""
        self._end = 0

    def refusal(self, difference: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self.path} has other settings: {difference}. {_UNTOUCHED}; "
            "repeat the call that made it, or choose another path"
        )

    def append(self, piece: Piece) -> None:
        if self._file is None:
            self._file = self._open()
        values = np.array([piece.estimates, piece.risks], "<f8")
        record = _record(_PLACE.pack(piece.n, piece.start) + values.tobytes())
        _write(self._file, record, self._end)
        self._end += len(record)
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self._sync(self._file)

    def close(self) -> None:
        if self._file is not None:
            with self._file as file:
                self._file = None
                self._sync(file)

    def finish(self, stored: storage.Stored) -> None:
        """Turn the journal into a saved study."""
        self.close()
        if self._finished is None:
            storage.write(self.path, stored)

    def _open(self) -> BinaryIO:
        if self.is_empty:
            record = _record(json.dumps(self.settings).encode())
            self._end = _START + _LENGTH.size + len(record)
            with files.replacing(self.path) as draft:
                draft.write(
                    _FIRST_LINES[storage.version_of(self.settings or {})] + _length(self._end) + record
                )
        file = self.path.open("r+b", buffering=0)
        file.truncate(self._end)
        return file

    def _sync(self, file: BinaryIO) -> None:
        os.fsync(file.fileno())
        _write(file, _length(self._end), _START)
        self._synced = time.monotonic()

    def _records(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(_START)
            header = file.read(_LENGTH.size)
            durable, self._end = int.from_bytes(header[:8], "little"), 0
            while header == _length(durable) and len(head := file.read(_RECORD.size)) == _RECORD.size:
                length, checksum = _RECORD.unpack(head)
                if (
                    not 0 < length <= size - file.tell()
                    or zlib.crc32(record := file.read(length)) != checksum
                ):
                    break
                self._end = file.tell()
                yield record
        if self._end < max(durable, 1):
            raise ValueError(f"the checkpoint {self.path} is damaged. {_UNTOUCHED}; choose another path")


def _length(length: int) -> bytes:
    return _LENGTH.pack(length, length ^ (2**64 - 1))


def _record(content: bytes) -> bytes:
    return _RECORD.pack(len(content), zlib.crc32(content)) + content


def _write(file: BinaryIO, content: bytes, place: int) -> None:
    file.seek(place)
    while content:  # a full disk takes a part first, and raises on the next try
        content = content[file.write(content) :]
