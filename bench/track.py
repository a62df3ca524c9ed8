"""Run the benchmarks, compare two runs, or write a run into docs/performance.md."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
OURS = "loocore"

Case = dict[str, Any]


def run(output: Path, pytest_arguments: list[str]) -> int:
    # These settings hold OpenBLAS to an older instruction set, which would slow the peers.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "pytest", "bench", "-q", "-o", "pythonpath=bench tests", "-Wignore"]
    command += ["--benchmark-quiet", f"--benchmark-json={output.resolve()}", *pytest_arguments]
    status = subprocess.call(command, cwd=ROOT, env=environment)
    if status == 0:
        print(tables(load(output)))
    return status


def load(path: Path) -> list[Case]:
    cases = json.loads(path.read_text())["benchmarks"]
    return [{"name": c["name"], "seconds": c["stats"]["median"], **c["extra_info"]} for c in cases]


def compare(before: Path, after: Path, tolerance: float) -> int:
    """Fails if any of loocore's own cases is slower by more than `tolerance`."""
    old, new = (
        {c["name"]: c["seconds"] for c in load(path) if c.get("contender") == OURS or "n" in c}
        for path in (before, after)
    )
    ratios = {name: new[name] / old[name] for name in old.keys() & new.keys()}
    slower = {name: ratio for name, ratio in ratios.items() if ratio > 1 + tolerance}
    for name in sorted(slower, key=lambda name: -slower[name]):
        print(f"{slower[name]:.2f}x slower: {name} ({duration(old[name])} to {duration(new[name])})")
    print(f"{len(ratios)} cases in both runs, {len(slower)} slower by over {tolerance:.0%}")
    return int(bool(slower) or not ratios)


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{figure(seconds * scale)} {unit}"


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def table(title: str, header: list[str], rows: list[list[str]]) -> str:
    kept = [i for i in range(len(header)) if any(row[i] for row in rows)]
    lines = ["| " + " | ".join(row[i] for i in kept) + " |" for row in [header, ["---"] * len(header), *rows]]
    return "\n".join([f"### {title}", "", *lines, ""])


def job_row(cases: list[Case], rates: dict[str, float]) -> list[str]:
    ours = next(case for case in cases if case["contender"] == OURS)
    peer = min((case for case in cases if case is not ours), key=lambda case: case["seconds"], default=ours)
    ratio, floor = peer["seconds"] / ours["seconds"], ours["floor"]
    errors = [
        f"{c['error']:.0e}".replace("e-0", "e-").replace("0e+00", "0") if "error" in c else ""
        for c in (ours, peer)
    ]
    least = max((ours[f"least_{unit}"] / rate for unit, rate in rates.items()), default=0)
    return [
        ours["job"],
        duration(ours["seconds"]),
        f"{peer['contender']}, {duration(peer['seconds'])}",
        f"**{figure(ratio)}x**" + " (missed)" * (ratio < (floor or 0)),
        f"{floor:.3g}x" if floor else "",
        *errors,
        f"{figure(ours['seconds'] / least)}x" if least > 1e-4 else "",
    ]


def tables(cases: list[Case]) -> str:
    rates = {unit: c[unit] / c["seconds"] for c in cases for unit in ("bytes", "flops") if unit in c}
    sections: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    timed = {(c["section"], c["job"]) for c in cases if c.get("contender") == OURS}  # -k may pick only a peer
    for case in cases:
        if "job" in case and (case["section"], case["job"]) in timed:
            sections[case["section"]][case["job"]].append(case)
    header = ["Job", OURS, "Fastest peer", "Ratio", "Floor", "Our error", "Its error", "Over the limit"]
    parts = [
        table(title, header, [job_row(c, rates) for c in jobs.values()]) for title, jobs in sections.items()
    ]
    for title, key in [("Time and memory against n", "curve"), ("Every call", "call")]:
        cells = {(c[key], c["n"]): c for c in cases if key in c and (key == "call" or c["n"] >= 1e5)}
        names, sizes = list(dict.fromkeys(name for name, _ in cells)), sorted({n for _, n in cells})
        rows = [[name, *(cell(cells.get((name, n))) for n in sizes)] for name in names]
        if rows:
            parts.append(table(title, [key.title(), *(f"n = {n:,}" for n in sizes)], rows))
    if len(rates) == 2:
        parts.append(
            f"Limits in this run: {rates['bytes'] / 1e9:.0f} GB/s and {rates['flops'] / 1e9:.0f} GFLOP/s.\n"
        )
    return "\n".join(parts)


def cell(case: Case | None) -> str:
    if case is None:
        return ""
    return duration(case["seconds"]) + (
        f", {case['bytes_per_row']:.0f} B/row" if "bytes_per_row" in case else ""
    )


def plot_scaling(cases: list[Case], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "loocore"})
    canvas, panel = pyplot.subplots(figsize=(6.5, 4), layout="constrained")
    for curve in dict.fromkeys(case["curve"] for case in cases if "curve" in case):
        points = [(case["n"], case["seconds"]) for case in cases if case.get("curve") == curve]
        panel.loglog(*zip(*points, strict=True), "o-", ms=4, label=curve)
    panel.loglog([1e4, 1e8], [1e-5, 0.1], ":", color="gray", label="1 ns a row")
    panel.set(xlabel="rows", ylabel="seconds for loo(...).risk")
    panel.legend(frameon=False)
    canvas.savefig(path, metadata={"Date": None})


def report(path: Path) -> int:
    cases = load(path)
    marked = r"(?s)(?<=<!-- measured -->\n).*(?=<!-- end -->)"
    PAGE.write_text(re.sub(marked, lambda _: tables(cases), PAGE.read_text("utf-8")), "utf-8")
    plot_scaling(cases, PAGE.with_name("scaling.svg"))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run and save; other arguments go to pytest").add_argument(
        "output", type=Path
    )
    commands.add_parser("report", help="rewrite the tables and plot of the docs").add_argument(
        "run", type=Path
    )
    comparing = commands.add_parser("compare", help="fail on a regression")
    comparing.add_argument("runs", type=Path, nargs=2)
    comparing.add_argument("--tolerance", type=float, default=0.25)
    arguments, rest = parser.parse_known_args()
    if arguments.command == "run":
        return run(arguments.output, rest)
    arguments = parser.parse_args()
    return (
        report(arguments.run)
        if arguments.command == "report"
        else compare(*arguments.runs, arguments.tolerance)
    )


if __name__ == "__main__":
    sys.exit(main())
