import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import loocore
from loocore import Mean, laws, load_study, simulate
from loocore.studies import files, locks

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs modes, links, fork or record locks")

PRELUDE = """
import os, sys
from loocore import Mean
from loocore import laws
from loocore import simulate

def pause(*_):
    print("paused", flush=True)
    sys.stdin.readline()

def pausing_replace(draft, target, replace=os.replace):
    is_study = open(draft, "rb").read(2) == b"PK"
    if is_study and sys.argv[2] == "before":
        pause()
    replace(draft, target)
    if is_study and sys.argv[2] == "after":
        pause()

os.replace, path = pausing_replace, sys.argv[1]
"""
SAVE = "simulate(Mean(), laws.Normal(), 10, 3, rng=1).save(path)"
CHECKPOINT = "simulate(Mean(), laws.Normal(), 10, 3, rng=1, checkpoint=path)"


def save(path, seed=1):
    simulate(Mean(), laws.Normal(), 10, 3, rng=seed).save(path)


def checkpoint(path):
    simulate(Mean(), laws.Normal(), 10, 3, rng=1, checkpoint=path)


def never(n, rng):
    raise AssertionError("the study started")


@contextmanager
def paused(code, path, moment="before"):
    """Another process, stopped just before or after it renames its finished study."""
    with subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code, path, moment],
        env=os.environ | {"PYTHONPATH": str(Path(loocore.__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        assert child.stdout.readline() == "paused\n"
        yield child


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study [1].npz"


@posix_only
@pytest.mark.parametrize("write", [save, checkpoint])
def test_a_link_is_kept(write, path, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    path.symlink_to("elsewhere/real.npz")
    write(path)
    assert load_study(tmp_path / "elsewhere" / "real.npz").seed == 1
    save(path, 2)
    assert path.is_symlink() and load_study(tmp_path / "elsewhere" / "real.npz").seed == 2


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o666], ids=oct)
def test_a_mode_is_kept_from_the_first_byte(mode, path):
    path.touch()
    path.chmod(mode)
    with files.replacing(path) as draft:
        assert stat.S_IMODE(os.fstat(draft.fileno()).st_mode) == mode
    assert stat.S_IMODE(path.stat().st_mode) == mode


@posix_only
def test_a_checkpoint_keeps_its_mode_when_it_finishes(path):
    def sampler(n, rng):
        if path.exists():
            path.chmod(0o600)
        return rng.normal(size=n)

    simulate(Mean(), sampler, 10, 3, risk="monte-carlo", checkpoint=path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_an_owner_is_kept(path):
    path.touch()
    os.chown(path, 12345, 23456)
    save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (12345, 23456)


@posix_only
def test_a_pipe_is_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(OSError, match="not a regular file"):
        save(path)
    assert path.is_fifo()


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    ("code", "write"), [(SAVE, save), (CHECKPOINT, checkpoint)], ids=["save", "checkpoint"]
)
def test_kill_9_in_the_last_save_leaves_nothing_once_repeated(code, write, moment, path):
    with paused(code, path, moment) as child:
        child.kill()
    assert set(path.parent.iterdir()) - {path}
    write(path)
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(
        load_study(path).errors, simulate(Mean(), laws.Normal(), 10, 3, rng=1).errors
    )


def test_the_draft_of_a_live_process_is_spared(path):
    with paused(SAVE, path) as child:
        save(path, 2)
        assert load_study(path).seed == 2
    assert child.returncode == 0 and load_study(path).seed == 1
    assert list(path.parent.iterdir()) == [path]


def test_the_drafts_of_live_threads_are_spared(path):
    with files.replacing(path) as draft, ThreadPoolExecutor(4) as pool:
        list(pool.map(save, [path] * 20))
        draft.write(b"last")
    assert path.read_bytes() == b"last" and list(path.parent.iterdir()) == [path]


def test_a_checkpoint_serves_one_process_at_a_time(path):
    with paused(CHECKPOINT, path) as child, pytest.raises(ValueError, match="in use"):
        checkpoint(path)
    assert child.returncode == 0 and load_study(path).seed == 1


def test_a_checkpoint_serves_one_call_at_a_time(path):
    with pytest.raises(ValueError, match="in use"):
        simulate(Mean(), lambda n, rng: checkpoint(path), 10, 3, risk="monte-carlo", checkpoint=path)
    assert not list(path.parent.iterdir())


@posix_only
def test_a_worker_that_outlives_its_parent_holds_no_lock(path):
    code = """
def forking(n, rng):
    if os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
    pause()

simulate(Mean(), forking, 10, 3, risk="monte-carlo", checkpoint=path)
"""
    with paused(code, path) as child:
        child.kill()
        child.wait()
        checkpoint(path)
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_a_file_system_without_locks_still_saves(path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    with paused(SAVE, path) as child:
        monkeypatch.setattr(os, "lockf", unsupported)
        checkpoint(path)
    assert child.returncode == 0 and list(path.parent.iterdir()) == [path]


def test_without_record_locks_a_file_that_cannot_be_deleted_is_held(path, monkeypatch):
    def open_elsewhere(*_, **__):
        raise PermissionError

    monkeypatch.delattr(os, "lockf", raising=False)
    monkeypatch.setattr(Path, "unlink", open_elsewhere)
    with pytest.raises(locks.LockedError), locks.holding(path):
        pass


def test_an_unwritable_checkpoint_fails_before_any_work(path, tmp_path, monkeypatch):
    def start(path):
        simulate(Mean(), never, 10, 3, risk="monte-carlo", checkpoint=path)

    with pytest.raises(OSError):
        start(tmp_path / ("long" * 62))  # no room for a draft's name
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match="is read-only"):
        start(path)


def test_a_finished_checkpoint_is_only_read(path, monkeypatch):
    checkpoint(path)
    monkeypatch.setattr(os, "access", lambda place, _: False)
    checkpoint(path)
    monkeypatch.setattr(os, "access", lambda place, _: Path(place).is_dir())
    with pytest.raises(PermissionError, match="it is read-only"):
        save(path, 2)
    assert load_study(path).seed == 1
