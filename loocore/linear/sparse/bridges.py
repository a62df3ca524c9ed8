"""Hold out blocks that alone fix some combination of sparse columns, as a worker who alone links two firms.

The fit without such a block is orthogonal to that combination. So it can be taken out of the rows that are
predicted, just as the kernel for blocks takes out a single column.
"""

from collections.abc import Iterator

import numpy as np

from loocore.core.types import Floats
from loocore.linear.blocks import Blocks
from loocore.linear.sparse.levels import LevelSolver
from loocore.linear.sparse.solution import Solution
from loocore.linear.sparse.table import as_matrix

_BATCH_NUMBERS = 2**23
_NULL = 1e-8  # an eigenvalue of I - H, with equal weights
_MAX_GAIN = 1e4


def hold_out_bridges(
    solution: Solution, pattern: LevelSolver, blocks: Blocks, chosen: list[int]
) -> Iterator[tuple[int, Floats]]:
    """Those of the chosen blocks that this solves, each with the residuals of the rows that it tests."""
    most_rows = _BATCH_NUMBERS // len(solution.offsets) + 1
    worth_it = min(16 + len(pattern.inverse) // 8, 4 * most_rows)  # each row costs two solves
    batch: list[int] = []
    rows = 0
    for block in chosen:
        if (size := len(blocks.held(block))) <= worth_it:
            batch.append(block)
            rows += size
        if batch and (rows >= min(most_rows, 512) or block == chosen[-1]):
            yield from _hold_out_batch(solution, pattern, blocks, batch)
            batch, rows = [], 0


def _hold_out_batch(
    solution: Solution, pattern: LevelSolver, blocks: Blocks, batch: list[int]
) -> Iterator[tuple[int, Floats]]:
    held = [blocks.held(block) for block in batch]
    rows, terms = np.concatenate(held), solution.design.terms
    own, weights = solution.coordinates(rows), solution.design.row_weights(rows)
    Z = as_matrix(own.levels)
    targets = Z.T.toarray() * (weights > 0)
    plain, moves = pattern.solve(targets), solution.solver.solve(targets)
    plain_hat, hat = (Z @ plain) * (weights > 0)[:, None], Z @ moves
    plain, moves = np.asfortranarray(plain), np.asfortranarray(moves)
    stop = 0
    for block, members in zip(batch, held, strict=True):
        part, stop = slice(stop, stop + len(members)), stop + len(members)
        slack, vectors = np.linalg.eigh(np.eye(len(members)) - plain_hat[part, part])
        vectors = vectors[:, slack < _NULL]
        combinations = plain[:, part] @ vectors
        if vectors.size == 0 or not pattern.sums.is_null(combinations, members):
            continue
        values = own.values[part] + vectors @ (combinations.T @ own.unseen)
        seen = hat[part, part] - vectors @ (combinations.T @ moves[:, part])
        system = np.eye(len(members)) - (seen + values[:, :terms] @ own.pulls[part].T) * weights[part]
        if np.isfinite(system).all() and np.linalg.svd(system, compute_uv=False)[-1] * _MAX_GAIN > 1:
            residuals = np.linalg.solve(system, values[:, terms:])
            yield block, residuals[np.searchsorted(members, blocks.tested(block))]
