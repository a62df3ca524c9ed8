"""Lock files that show who is alive: a lock ends with its process, even after `kill -9`.

Forked workers do not inherit one, so those that outlive their parent cannot keep it. The file is removed on
release, which leaves a user's folder clean.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_RETRY_SECONDS = 0.02
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as on some cluster file systems

# The system's locks belong to a whole process, so its threads take turns here.
_holders: dict[tuple[int, Path], object] = {}


class LockedError(OSError):
    """Another thread or process holds the lock."""


@contextmanager
def holding(path: Path, *, wait: bool = False) -> Iterator[bool]:
    """Hold the lock file `path`. Gives False if the file system has no locks, and so excludes nobody."""
    by_system = _by_record_lock if hasattr(os, "lockf") else _by_open_file
    while True:
        with ExitStack() as stack:
            try:
                stack.enter_context(_among_threads(path))
                is_exclusive = stack.enter_context(by_system(path))
            except LockedError:
                if not wait:
                    raise
            else:
                yield is_exclusive
                return
        time.sleep(_RETRY_SECONDS)


@contextmanager
def _among_threads(path: Path) -> Iterator[None]:
    key, holder = (os.getpid(), path), object()
    try:
        if _holders.setdefault(key, holder) is not holder:
            raise LockedError
        yield
    finally:
        if _holders.get(key) is holder:
            del _holders[key]


@contextmanager
def _by_record_lock(path: Path) -> Iterator[bool]:
    with path.open("ab") as file:
        is_exclusive = True
        try:
            os.lockf(file.fileno(), os.F_TLOCK, 0)
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise LockedError  # its holder removed it after we opened it, and another has come
        except (BlockingIOError, PermissionError, FileNotFoundError):
            raise LockedError from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            is_exclusive = False
        try:
            yield is_exclusive
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _by_open_file(path: Path) -> Iterator[bool]:
    """Windows refuses to delete a file that anyone has open."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        raise LockedError from None
    try:
        file = path.open("xb")
    except FileExistsError:
        raise LockedError from None
    try:
        with file:
            yield True
    finally:
        with suppress(PermissionError):  # the next holder has it already
            path.unlink(missing_ok=True)
