"""How the library behaves in a process: imports, threads, signals and memory."""

import ctypes.util
import importlib.metadata
import os
import platform
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

import loocore
from loocore import OLS, KernelDensity, KernelRegression, Ridge, kfold, loo, native, select
from loocore.native.common.team import has_openmp

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on fork, signals or /proc")

PRELUDE = """
import os, sys
import numpy as np
import loocore
from loocore import OLS, KernelDensity, KernelRegression, Ridge, kfold, loo, select

def memory(field):  # in bytes: 0 is the address space, 1 the resident set
    return int(open("/proc/self/statm").read().split()[field]) * os.sysconf("SC_PAGE_SIZE")
"""


def command(script, setup=""):
    return [sys.executable, "-c", textwrap.dedent(setup) + PRELUDE + textwrap.dedent(script)]


def output(script, setup="", **environment):
    """What a fresh interpreter prints, with any error. `setup` runs before loocore is imported."""
    done = subprocess.run(
        command(script, setup), env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    return (done.stdout + (done.stderr if done.returncode else "")).strip()


def test_import_loads_little():
    optional = ["pandas", "polars", "sklearn", "matplotlib", "dask", "distributed", "tqdm", "threadpoolctl"]
    slow = [
        f"scipy.{name}"
        for name in ["linalg", "optimize", "special", "stats", "integrate", "sparse", "fft", "signal"]
    ]
    lazy = ["loocore.bounds", "loocore.stability", "loocore.studies"]
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":  # earlier ones load it themselves
        lazy.append("numpy.random")
    assert output(f"print([name for name in {optional + slow + lazy} if name in sys.modules])") == "[]"


def test_lazy_names():
    assert set(loocore.__all__) <= set(dir(loocore))
    assert output("from loocore import *; print(bound is bounds.bound, simulate.__name__)") == "True simulate"
    with pytest.raises(AttributeError, match="no attribute 'lou'"):
        _ = loocore.lou


def test_a_missing_scikit_learn_names_the_extra():
    assert ".[sklearn]" in output("sys.modules['sklearn'] = None; import loocore.sklearn")


@pytest.mark.parametrize("name", native.INSTRUCTION_SETS)
def test_the_environment_is_respected(name):
    script = "loocore.show_config(); print(loocore.native.gauss.plan.__file__)"
    shown = output(script, OMP_NUM_THREADS="1", LOOCORE_INSTRUCTION_SET=name)
    assert f"instruction set: {name} " in shown and name in Path(shown.splitlines()[-1]).parts
    assert "default threads: 1\n" in shown and f"NumPy {np.__version__}" in shown


def test_an_unknown_instruction_set_is_refused():
    assert "LOOCORE_INSTRUCTION_SET is 'mmx'" in output("", LOOCORE_INSTRUCTION_SET="mmx")


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads x86's flags")
def test_the_cpu_is_read_as_linux_reads_it():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx512": {"avx2", "fma", "avx512f", "avx512dq", "avx512vl", "avx512bw"},
        "avx2": {"avx2", "fma"},
        "baseline": set(),
    }
    assert native.cpu.instruction_sets() == [name for name in needs if needs[name] <= flags]


@pytest.mark.parametrize(("built", "expected"), [(["baseline"], "['baseline'] 1.5"), ([], "no kernels")])
def test_a_build_may_lack_instruction_sets(built, expected):
    setup = f"""
        from pathlib import Path
        hidden, is_dir = {{"avx512", "avx2", "baseline"}} - set({built}), Path.is_dir
        Path.is_dir = lambda path: path.name not in hidden and is_dir(path)
    """
    script = "print(loocore.native.INSTRUCTION_SETS, loo(loocore.Mean(), [0, 1, 2]).risk)"
    assert expected in output(script, setup, LOOCORE_INSTRUCTION_SET="baseline")


def test_a_wheel_has_the_licence_of_each_library_that_it_bundles():
    files = importlib.metadata.files("loocore")
    bundled = [file.name for file in files if file.parts[0] == "loocore.libs" and file.name[0] != "."]
    if not bundled:
        pytest.skip("only a repaired wheel bundles libraries")
    licensed = tuple(file.stem for file in files if "licenses" in file.parts)
    assert [name for name in bundled if not name.startswith(licensed)] == []


CGROUP_V1 = {
    "mountinfo": "1 0 0:1 / {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "2 0 0:2 / {root}/memory rw - cgroup cgroup rw,memory",
    "cgroup": "2:cpu,cpuacct:/job/step\n1:memory:/job/step",
    "cpu/job/cpu.cfs_quota_us": "50000",
    "cpu/job/cpu.cfs_period_us": "100000",
    "cpu/job/step/cpu.cfs_quota_us": "-1",
    "cpu/job/step/cpu.cfs_period_us": "100000",
    "memory/job/memory.limit_in_bytes": "200000000",
    "memory/job/memory.usage_in_bytes": "0",
    "memory/job/memory.stat": "total_inactive_file 0",
    "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
    "memory/job/step/memory.usage_in_bytes": "0",
    "memory/job/step/memory.stat": "total_inactive_file 0",
}
CGROUP_V2 = {
    "mountinfo": "1 0 0:1 / {root}/all rw - cgroup2 cgroup2 rw",
    "cgroup": "0::/job/step",
    "all/cgroup.controllers": "cpu memory",
    "all/job/cpu.max": "50000 100000",
    "all/job/memory.max": "200000000",
    "all/job/memory.current": "0",
    "all/job/memory.stat": "inactive_file 0",
    "all/job/step/cpu.max": "max 100000",
    "all/job/step/memory.max": "max",
    "all/job/step/memory.current": "0",
}


@linux_only
@pytest.mark.parametrize("tree", [CGROUP_V1, CGROUP_V2], ids=["v1", "v2"])
def test_the_quotas_of_a_group_above_the_process_hold(tree, tmp_path):
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(root=tmp_path) + "\n")
    setup = f"""
        import pathlib, proclimits._cgroup as reader
        reader._PROC_SELF_CGROUP = pathlib.Path({str(tmp_path / "cgroup")!r})
        reader._PROC_SELF_MOUNTINFO = pathlib.Path({str(tmp_path / "mountinfo")!r})
    """
    script = "loocore.show_config(); loocore.simulate(loocore.Mean(), loocore.laws.Normal(), 2, 10**7)"
    shown = output(script, setup, OMP_NUM_THREADS="2")
    assert "default threads: 1\n" in shown
    assert "MemoryError: the study needs about 0.5 GB of memory and there is 0.2 GB" in shown


def test_a_study_needs_nothing_that_windows_lacks(tmp_path):
    setup = """
        import os, sys
        import numpy, scipy.special  # these go by the platform's name
        sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
        for name in ["sysconf", "fork", "register_at_fork", "sched_getaffinity", "lockf", "chown", "fchmod"]:
            vars(os).pop(name, None)
    """
    script = f"""
        os.chdir({str(tmp_path)!r})
        loocore.simulate(OLS(), loocore.laws.GaussianLinear(5), 10, 3, checkpoint="a.npz").save("a.npz")
        print(os.listdir(), loocore.load_study("a.npz").replications)
    """
    assert output(script, setup) == "['a.npz'] 3"


@linux_only
def test_threads_start_only_as_allowed():
    script = """
        x = np.linspace(0, 1, 300_000)
        before = len(os.listdir("/proc/self/task"))
        for rows, n_threads in [(300_000, None), (50, 3), (300_000, 3)]:
            loo(KernelDensity(0.1), x[:rows], n_threads=n_threads)
            print(len(os.listdir("/proc/self/task")) > before)
    """
    assert output(script, OMP_NUM_THREADS="1").split() == ["False", "False", str(has_openmp())]


@linux_only
@pytest.mark.parametrize("runtime", ["its own", "LLVM's"])
def test_a_forked_child_works_after_threaded_use(runtime):
    """LLVM's runtime can stand in for GCC's, as in conda's MKL environments."""
    environment = {"KMP_INIT_AT_FORK": "FALSE"}  # as scikit-learn sets it
    if runtime == "LLVM's":
        llvm = ctypes.util.find_library("omp") or pytest.skip("LLVM's OpenMP is not installed")
        environment["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {llvm}"
    script = """
        import signal
        x = np.linspace(0, 1, 300_000)
        risk = lambda: loo(KernelDensity(0.1), x, n_threads=2).risk + loo(OLS(), x, x**2, n_threads=2).risk
        expected = risk()
        if os.fork() == 0:
            signal.alarm(30)  # so that a hang fails
            os._exit(risk() != expected)
        print(os.wait()[1], risk() == expected)
    """
    assert output(script, **environment) == "0 True"


@linux_only
@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_a_kernel(n_threads):
    script = f"""
        import signal, traceback
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
        X = np.random.default_rng(0).normal(size=(1_000_000, 8))  # many minutes of direct sums
        try:
            print(flush=True)
            loo(KernelDensity(2.0), X, n_threads={n_threads})
        except KeyboardInterrupt:
            print("kernel_density" in traceback.format_exc(), loo(loocore.Mean(), [0, 2]).risk)
    """
    with subprocess.Popen(command(script), stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=20)[0].strip() == "True 4.0"
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("model", "kernel"), [(OLS(), "gram_loo"), (KernelRegression(0.1), "kernel_regression")]
)
def test_the_gil_is_released(model, kernel, rng):
    """With forced switches turned off, this thread sees the worker only where it lets go of the GIL."""
    x, seen = rng.normal(size=1_000_000), set()
    worker = threading.Thread(target=lambda: [loo(model, x, x, n_threads=1).risk for _ in range(20)])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        while frame := sys._current_frames().get(worker.ident):
            seen.update(frame.f_code.co_names)
            time.sleep(0.001)
    finally:
        sys.setswitchinterval(interval)
        worker.join()
    assert kernel in seen


def bits(X, y, n_threads):
    results = [
        loo(OLS(), X, y, n_threads=n_threads),
        kfold(Ridge(1.0), X, y, rng=0, n_threads=n_threads),
        select(Ridge(), X, y, grid=[1, 10], n_threads=n_threads).result,
        loo(KernelDensity(0.1), X[:, 0], n_threads=n_threads),
        loo(KernelRegression(0.3), X[:, :2], y, n_threads=n_threads),
    ]
    return joblib.hash([(result.risk, result.losses.tobytes()) for result in results])


def test_the_same_bits_however_it_is_called(rng, tmp_path):
    X, y = rng.normal(size=(30_000, 5)), rng.normal(size=30_000)
    expected = bits(X, y, 1)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda n_threads: bits(X, y, n_threads), [1, 2, 3, 1] * 2)) == {expected}
    np.save(tmp_path / "X.npy", X)
    assert bits(np.load(tmp_path / "X.npy", mmap_mode="r"), y, 2) == expected


def test_the_same_bits_in_joblib_workers():
    script = """
        from joblib import Parallel, delayed
        X = np.random.default_rng(0).normal(size=(200_000, 2))  # large enough for joblib to memory-map
        def bits(model, X):
            return loo(model, X[:, 0], X[:, 1], n_threads=2).losses.tobytes()
        models = [OLS(), KernelRegression(0.1)]
        expected = [bits(model, X) for model in models]
        print(Parallel(2)(delayed(bits)(model, X) for model in models) == expected)
    """
    assert output(script) == "True"


@linux_only
@pytest.mark.allocator
def test_a_failed_allocation_is_a_memory_error():
    """Raise the limit by steps, so that each of a call's large allocations gets its turn to fail."""
    script = """
        import resource
        x, y = np.random.default_rng(0).standard_cauchy((2, 200_000))
        plane, messages = np.c_[x, y][:30_000], set()
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        for call in [
            lambda: loo(KernelDensity(1e-4), x),
            lambda: loo(KernelDensity(0.1), plane),
            lambda: kfold(KernelRegression(0.1, degree=1), x, y, rng=0),
            lambda: loo(OLS(), x, y),
        ]:
            expected, room, risk = call().risk, 2**18, None
            while risk is None:
                resource.setrlimit(resource.RLIMIT_AS, (memory(0) + room, hard))
                try:
                    risk = call().risk
                except MemoryError as error:
                    messages.add(str(error))
                resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
                room += room // 3
            assert risk == expected
        print("loocore could not allocate its working memory" in messages)
    """
    assert output(script, OMP_NUM_THREADS="1", MALLOC_MMAP_THRESHOLD_="65536") == "True"


@linux_only
@pytest.mark.allocator
def test_memory_does_not_creep():
    script = """
        import contextlib
        x, y = np.random.default_rng(0).normal(size=(2, 20))
        bad, labels = np.r_[x[1:], np.nan], np.arange(20) % 3
        def calls(count):
            for _ in range(count // 5):
                loo(OLS(), x, y).losses
                loo(KernelDensity(0.5), x).losses
                kfold(KernelRegression(0.5), x, y, folds=labels)
                KernelDensity(0.5).fit(x).predict(y)
                with contextlib.suppress(ValueError):
                    loo(KernelRegression(0.5), bad, y)
            return memory(1)
        print(-calls(5_000) + calls(100_000))
    """
    assert int(output(script)) < 500_000  # the smallest leak in one of the five calls would be 640 kB
