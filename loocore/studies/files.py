"""Write a file whole or not at all, where a symbolic link points, and with the permissions that it had.

A draft is written beside the file, as `.NAME.TAG.part`, while its writer holds `.NAME.TAG.lock`. So a draft
whose lock is free was left by a writer that died.
"""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from loocore.studies import locks

_TAG_LENGTH = 8
_RESERVED = "reserved"  # the tag of the lock on the file itself


def check_writable(path: Path) -> None:
    """Raise now whatever would stop `replacing`, short of a full disk."""
    with _draft(_target(path)):
        pass


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk, or else leaves no trace."""
    target = _target(path)
    remove_leftovers(target)
    with _draft(target) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()  # Windows cannot rename an open file
        os.replace(file.name, target)


def reserved(path: Path, *, wait: bool = False) -> AbstractContextManager[bool]:
    """Keep out others who reserve this file, under any of its names."""
    return locks.holding(_beside(_target(path), f"{_RESERVED}.lock"), wait=wait)


def remove_leftovers(path: Path) -> None:
    """Remove the drafts and locks of writers that died, as far as that is allowed."""
    target = _target(path)
    for lock in target.parent.glob(f".{glob.escape(target.name)}.{'?' * _TAG_LENGTH}.lock"):
        with suppress(OSError), locks.holding(lock) as is_exclusive:
            if is_exclusive:
                lock.with_suffix(".part").unlink(missing_ok=True)


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError for a loop of links


def _beside(target: Path, ending: str) -> Path:
    return target.with_name(f".{target.name}.{ending}")


@contextmanager
def _draft(target: Path) -> Iterator[BinaryIO]:
    earlier = _check_target(target)
    mode = 0o666 if earlier is None else stat.S_IMODE(earlier.st_mode)
    draft = _beside(target, f"{os.urandom(_TAG_LENGTH // 2).hex()}.part")
    with locks.holding(draft.with_suffix(".lock"), wait=True):  # `remove_leftovers` may hold it for a moment
        try:
            with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
                if earlier is not None:
                    _copy_access(earlier, draft)
                yield file
        finally:
            draft.unlink(missing_ok=True)


def _check_target(target: Path) -> os.stat_result | None:
    """The status of the file that is to be replaced, if there is one."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {target}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {target}: the folder {target.parent} is read-only")
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(f"{target} is a folder; name a file, such as {target / 'study.npz'}")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"cannot write {target}: it is not a regular file")
    if not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {target}: it is read-only")
    return status


def _copy_access(earlier: os.stat_result, draft: Path) -> None:
    """Only what differs is set, as some file systems have neither owners nor modes."""
    status = draft.stat()
    with suppress(PermissionError):  # a user may choose among their own groups; only root gives a file away
        if status.st_gid != earlier.st_gid:
            os.chown(draft, -1, earlier.st_gid)
        if status.st_uid != earlier.st_uid:
            os.chown(draft, earlier.st_uid, -1)
    if status.st_mode != earlier.st_mode:  # the umask took some bits
        draft.chmod(stat.S_IMODE(earlier.st_mode))
