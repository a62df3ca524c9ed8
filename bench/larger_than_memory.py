"""Cross-validate a file several times the workers' memory limit, and kill a worker midway.

    python bench/larger_than_memory.py --format parquet --gigabytes 4 --limit 600MB

It writes the data to a temporary folder, starts a cluster on this machine's loopback address, and checks the
risk against plain NumPy. The data have an offset of a million, and one row of leverage 1.
"""

import argparse
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, WorkerPlugin

from loocore import OLS, loo

ROWS, OFFSET = 125_000, 1e6  # of a chunk
NAMES = [*(f"x{place}" for place in range(18)), "lone", "y"]
LONE_CHUNK = 3  # its first row alone has the column "lone"


def chunk(place):
    rng = np.random.default_rng(place)
    table = rng.normal(size=(ROWS, len(NAMES)))
    table[:, -1] += table[:, :-2] @ np.linspace(-1, 1, len(NAMES) - 2)
    table += OFFSET
    table[:, -2] = (np.arange(ROWS) == 0) & (place == LONE_CHUNK)
    return table


def frame(place):
    return pd.DataFrame(chunk(place), pd.RangeIndex(place * ROWS, (place + 1) * ROWS), NAMES)


def as_parquet(path, chunks):
    dd.from_map(frame, range(chunks)).to_parquet(path, compression=None, use_dictionary=False)
    table = dd.read_parquet(path)
    return table[NAMES[:-1]], table["y"]


def as_zarr(path, chunks):
    sizes = (ROWS,) * chunks, (len(NAMES),)
    da.map_blocks(lambda block_id: chunk(block_id[0]), chunks=sizes, meta=np.zeros((0, 0))).to_zarr(path)
    table = da.from_zarr(path)
    return table[:, :-1], table[:, -1]


def expected_risk(chunks):
    """No fit that holds the lone row learns anything else from it, and the fit without it ignores "lone"."""

    def parts():
        for place in range(chunks):
            table = np.c_[np.ones(ROWS), np.delete(chunk(place), -2, axis=1) - OFFSET]
            yield table[:, :-1], table[:, -1], (np.arange(ROWS) > 0) | (place != LONE_CHUNK)

    products = sum(X[fitted].T @ np.c_[X, y][fitted] for X, y, fitted in parts())
    inverse = np.linalg.inv(products[:, :-1])
    total = 0.0
    for X, y, fitted in parts():
        leverage = np.einsum("ij,ij->i", X @ inverse, X) * fitted
        total += np.square((y - X @ (inverse @ products[:, -1])) / (1 - leverage)).sum()
    return total / (chunks * ROWS)


class DieOnce(WorkerPlugin):
    """The first worker to finish so many of our chunks kills itself, with all that it holds."""

    def __init__(self, after, flag):
        self.left, self.flag = after, flag

    def transition(self, key, start, finish, **details):
        if (start, finish) == ("executing", "memory") and "loocore-pass" in str(key):
            self.left -= 1
            with suppress(FileExistsError):
                if self.left == 0:
                    self.flag.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)


def watch_memory(scheduler, peaks, done):
    """The greatest resident size of this process and of any child, and the most data on a worker."""
    own = psutil.Process()
    while not done.wait(0.02):
        peaks["client"] = max(peaks["client"], own.memory_info().rss)
        peaks["data"] = max([peaks["data"], *(worker.nbytes for worker in list(scheduler.workers.values()))])
        for child in own.children():
            with suppress(psutil.Error):
                peaks["worker"] = max(peaks["worker"], child.memory_info().rss)


def timed(name, job):
    start = time.perf_counter()
    value = job()
    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)
    return value


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--format", choices=["parquet", "zarr"], default="parquet")
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--limit", default="600MB", help="of each of the two workers")
    options = parser.parse_args()
    chunks = max(round(options.gigabytes * 1e9 / (8 * ROWS * len(NAMES))), LONE_CHUNK + 1)
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": options.limit}
    peaks, done = {"client": 0, "worker": 0, "data": 0}, threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(host="127.0.0.1", dashboard_address=None, local_directory=folder, **workers) as cluster,
        Client(cluster) as client,
    ):
        X, y = (as_parquet if options.format == "parquet" else as_zarr)(f"{folder}/data", chunks)
        size = sum(file.stat().st_size for file in Path(folder, "data").rglob("*"))
        print(f"{chunks * ROWS:,} rows in {chunks} chunks, {size / 1e9:.2f} GB of {options.format}")
        client.restart()  # so that the peaks are not those of writing
        threading.Thread(target=watch_memory, args=(cluster.scheduler, peaks, done), daemon=True).start()
        calm = timed("loo", lambda: loo(OLS(), X, y)).risk
        flag = Path(folder, "killed")
        client.register_plugin(DieOnce(3 * chunks // 4, flag))
        result = timed("loo with a worker killed", lambda: loo(OLS(), X, y))
        print(result)
        done.set()
        assert flag.exists(), "no worker was killed"
    client_peak, worker_peak, data_peak = (f"{peak / 1e6:.0f} MB" for peak in peaks.values())
    print(f"peak memory: client {client_peak}; worker {worker_peak}; Dask's data on a worker {data_peak}")
    error = abs(result.risk / expected_risk(chunks) - 1)
    print(f"same bits after the kill: {result.risk == calm}; relative error against NumPy: {error:.1e}")
    assert result.risk == calm and error < 1e-10


if __name__ == "__main__":
    main()
