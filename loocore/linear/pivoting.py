"""QR factorisations that reveal the rank, of rows whose sizes may differ widely."""

import numpy as np

from loocore.core.arrays import norms
from loocore.core.blas import solve_upper
from loocore.core.lazy import scipy
from loocore.core.types import Floats
from loocore.linear.design import bands

RANK_CUT = 2.0**-42  # a column this close to the span of the others, relative to its norm, is dependent
_GRADED = 100  # a ratio of column norms beyond which errors relative to the largest are too large


def sorted_qr(matrix: Floats, mode: str) -> tuple[Floats, Floats, np.ndarray]:
    """Pivoted QR with the largest rows first, which makes each row's error relative to its own size."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(matrix[order], mode=mode, pivoting=True, check_finite=False)  # type: ignore[call-overload]
    return Q[np.argsort(order)], R, pivots


def rank_of(R: Floats) -> int:
    """From the pivoted QR of columns of norm 1."""
    return int(np.count_nonzero(np.minimum.accumulate(np.abs(R.diagonal())) > RANK_CUT))


def merge_heavy_rows(rows: Floats, roots: Floats, terms: int) -> tuple[Floats, Floats | None]:
    """Rows with the same fit, and an orthogonal matrix that turns them back, unless they are unchanged.

    Heavy rows that depend on each other become as many as their rank, and the rest get terms of exactly 0.
    Otherwise their rounding errors, times their residuals, would outweigh the light rows.
    """
    merged, turns = rows, None
    heavy, kept = np.zeros(len(rows), bool), np.zeros(0, np.intp)
    for band in bands(roots)[:-1]:
        heavy, kept = heavy | band, np.r_[kept, np.flatnonzero(band)]
        plain = rows[heavy, :terms] / roots[heavy, None]
        scales = np.maximum(norms(plain), 1e-300)
        _, R, pivots = sorted_qr(plain / scales, "economic")
        rank = rank_of(R)
        if rank in (0, len(kept)):
            continue
        if turns is None:
            merged, turns = rows.copy(), np.eye(len(rows))
        kept, base = kept[np.argsort(-roots[kept], kind="stable")], pivots[:rank]
        turn = sorted_qr(merged[kept][:, base] / scales[base], "full")[0]
        merged[kept], turns[:, kept] = turn.T @ merged[kept], turns[:, kept] @ turn
        merged[kept[rank:], :terms] = 0
        kept = kept[:rank]
    return merged, turns


def is_graded(scales: Floats) -> bool:
    return bool(scales.max() > _GRADED * scales.min())


def dependencies(square: Floats, dependent: Floats, graded: bool) -> Floats:
    """Solve `square @ links = dependent`.

    Rounding links each dependent column to every other one, and undoing graded scales would magnify those
    links into real ones. So they are cut, wherever the rest still explain the column.
    """
    links = solve_upper(square, dependent)
    if not graded:
        return links
    noise = RANK_CUT * norms(solve_upper(square, np.eye(len(square))), axis=1)
    cut = np.where(np.abs(links) > noise[:, None], links, 0)
    for j in np.flatnonzero(norms(square @ (links - cut)) > RANK_CUT / 8):
        kept = np.flatnonzero(cut[:, j])
        Q, R = np.linalg.qr(square[:, kept])
        cut[kept, j] = np.linalg.solve(R, Q.T @ dependent[:, j])
    return np.where(norms(square @ (links - cut)) < RANK_CUT, cut, links)
