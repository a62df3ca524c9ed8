"""Ridge regression on any X, dense or sparse, with one penalty or with one for each response."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from loocore.core.inputs import Data
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.linear import large, routes
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.dual import Dual
from loocore.linear.effects import Hat
from loocore.linear.fits import LinearFit
from loocore.linear.sparse import routes as sparse
from loocore.linear.sparse.table import Table
from loocore.losses import HeldOut

Penalty = float | tuple[float, ...]

_FEW_PENALTIES = 4  # so few are cheaper one by one than through eigenvectors


def fit(data: Data, intercept: bool, alpha: Penalty, threads: int) -> LinearFit:
    design = Design.of(data.X, data.y, data.weights, intercept)
    return LinearFit(design, _coefficients(data, intercept, alpha, threads), data.sparse)


def _coefficients(data: Data, intercept: bool, alpha: Penalty, threads: int) -> Floats:
    """For each response: those of the terms, and then of all levels or sparse columns."""
    if isinstance(alpha, float) and data.sparse is None:
        return routes.solve(Design.of(data.X, data.y, data.weights, intercept), alpha, threads)
    if isinstance(alpha, float):
        return _table_coefficients(data, Table.of(data, intercept), alpha, threads)
    alphas = _for_each_response(alpha, data)
    if len(set(alpha)) > _FEW_PENALTIES:
        if data.sparse is None:
            together = large.solve(Design.of(data.X, data.y, data.weights, intercept), alphas, threads)
            if together is not None:
                return together
        elif (table := Table.of(data, intercept)).is_wide:
            return _table_coefficients(data, table, alpha, threads)
    parts = [
        (columns, _coefficients(part, intercept, one, threads))
        for one, columns, part in _by_penalty(data, alphas)
    ]
    columns, coefficients = map(np.concatenate, zip(*parts, strict=True))
    return coefficients[np.argsort(columns)]


def _table_coefficients(data: Data, table: Table, alpha: Penalty, threads: int) -> Floats:
    terms, intercept = table.design.terms, table.design.intercept

    def on_dense_columns(dense: Data) -> Floats:
        found = _coefficients(dense, intercept, alpha, threads)
        shift = Design.of(dense.X, dense.y, dense.weights, intercept).shift
        found[:, 0] -= found[:, terms:] @ shift[data.X.shape[1] : dense.X.shape[1]]
        return found

    found = sparse.run(
        data, table, threads, lambda solver: solver.coefficients(np.atleast_1d(alpha)), on_dense_columns
    )
    coefficients = np.zeros((len(found), terms + table.declared))
    coefficients[:, np.r_[:terms, terms + table.places]] = found
    return coefficients


def hold_out(data: Data, intercept: bool, alpha: Penalty, scheme: Scheme, threads: int) -> HeldOut:
    if not isinstance(alpha, float):
        return _hold_out_each(data, intercept, _for_each_response(alpha, data), scheme, threads)
    if data.sparse is None:
        return routes.hold_out(data.X, data.y, data.weights, intercept, alpha, scheme, threads)
    return sparse.run(
        data,
        Table.of(data, intercept),
        threads,
        lambda solver: solver.hold_out(scheme, alpha),
        lambda dense: hold_out(dense, intercept, alpha, scheme, threads),
    )


def _hold_out_each(data: Data, intercept: bool, alphas: Floats, scheme: Scheme, threads: int) -> HeldOut:
    if len(np.unique(alphas)) > _FEW_PENALTIES:
        if together := _hold_out_together(data, intercept, alphas, scheme, threads):
            return together
    shape = np.shape(data.y)
    names = ["predictions", "residuals", "leverage"] if scheme is None else ["predictions", "residuals"]
    fields = {name: np.empty(shape, order="F") for name in names}
    used_blas = False
    for alpha, columns, part in _by_penalty(data, alphas):
        held = hold_out(part, intercept, alpha, scheme, threads)
        used_blas |= held.used_blas
        for name, values in fields.items():
            values.reshape(shape[0], -1)[:, columns] = getattr(held, name).reshape(shape[0], -1)
    return HeldOut(fields["predictions"], fields["residuals"], fields.get("leverage"), used_blas=used_blas)


def _hold_out_together(
    data: Data, intercept: bool, alphas: Floats, scheme: Scheme, threads: int
) -> HeldOut | None:
    if data.sparse is None:
        return large.hold_out_each(
            Design.of(data.X, data.y, data.weights, intercept), alphas, scheme, threads
        )
    if not (table := Table.of(data, intercept)).is_wide:
        return None

    def by_rows(solver: sparse.Solver) -> HeldOut | None:
        assert isinstance(solver, Dual)
        return solver.hold_out_each(scheme, alphas)

    return sparse.run(data, table, threads, by_rows, lambda dense: None)


def effects(
    data: Data, intercept: bool, alpha: Penalty, residuals: Floats | None, threads: int
) -> list[Effect]:
    if isinstance(alpha, float):
        return [Effect(Hat(data, intercept, alpha, threads), residuals)]
    residuals = np.reshape(np.asarray(residuals), (len(data.X), -1))
    return [
        Effect(Hat(data, intercept, one, threads), residuals[:, columns], columns)
        for one, columns in _responses_by_penalty(np.array(alpha))
    ]


def _for_each_response(alpha: tuple[float, ...], data: Data) -> Floats:
    responses = np.size(data.y) // len(data.X)
    if len(alpha) != responses:
        raise ValueError(f"alpha has {len(alpha)} values but y has {responses} responses")
    return np.array(alpha)


def _responses_by_penalty(alphas: Floats) -> Iterator[tuple[float, Rows]]:
    order = np.argsort(alphas, kind="stable")
    distinct, starts = np.unique(alphas[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)


def _by_penalty(data: Data, alphas: Floats) -> Iterator[tuple[float, Rows, Data]]:
    """Each distinct penalty, the responses that have it, and the data with those alone."""
    y = np.reshape(np.asarray(data.y), (len(data.X), -1))
    return (
        (alpha, columns, replace(data, y=y[:, columns])) for alpha, columns in _responses_by_penalty(alphas)
    )
