"""Ridge regression on any X, dense or sparse, with one penalty or with one for each response."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from loocore.core.inputs import Data
from loocore.core.schemes import Scheme
from loocore.core.types import Floats
from loocore.intervals.terms import Effect
from loocore.linear import large, routes
from loocore.linear.blocks import Rows
from loocore.linear.design import Design
from loocore.linear.effects import Hat
from loocore.linear.fits import LinearFit
from loocore.linear.sandwich import Sandwich
from loocore.linear.sparse import routes as sparse
from loocore.linear.sparse.table import Table
from loocore.linear.wide.dual import Dual
from loocore.losses import HeldOut

Penalty = float | tuple[float, ...]

_FEW_PENALTIES = 4  # so few are cheaper one by one than through eigenvectors


class _Solved(NamedTuple):
    coefficients: Floats  # for each response: of the terms, and then of all levels or sparse columns
    undetermined: Sequence[int] = ()  # dense columns that the sparse ones are known to explain wholly


def required(alpha: Penalty | None) -> Penalty:
    if alpha is None:
        raise ValueError(
            "Ridge has no alpha: give one, as in Ridge(1.0), or let select(Ridge(), X, y) choose"
        )
    return alpha


def fit(data: Data, intercept: bool, alpha: Penalty, threads: int) -> LinearFit:
    design = Design.of(data.X, data.y, data.weights, intercept)
    coefficients, undetermined = _solve(data, design, alpha, threads)
    return LinearFit(design, coefficients, data.sparse, undetermined, partial(sandwiches, intercept, alpha))


def sandwiches(intercept: bool, alpha: Penalty, data: Data, threads: int) -> list[tuple[Rows, Sandwich]]:
    """For each distinct penalty, the responses that have it and their standard errors."""
    residuals = np.asarray(hold_out(data, intercept, alpha, None, threads).residuals).reshape(len(data.X), -1)
    return [
        (columns, Sandwich(data, intercept, one, residuals[:, columns], threads))
        for one, columns in responses_by_penalty(np.broadcast_to(alpha, residuals.shape[1]))
    ]


def _solve(data: Data, design: Design, alpha: Penalty, threads: int) -> _Solved:
    if isinstance(alpha, float) and data.sparse is None:
        return _Solved(routes.solve(design, alpha, threads))
    if isinstance(alpha, float):
        return _solve_table(data, Table.of(data, design.intercept), alpha, threads)
    alphas = for_each_response(alpha, data)
    if len(set(alpha)) > _FEW_PENALTIES:
        if data.sparse is None:
            together = large.solve(design, alphas, threads)
            if together is not None:
                return _Solved(together)
        elif (table := Table.of(data, design.intercept)).is_wide:
            return _solve_table(data, table, alpha, threads)
    places, parts = [], []
    for one, columns, part in _by_penalty(data, alphas):
        places.append(columns)
        parts.append(_solve(part, Design.of(part.X, part.y, part.weights, design.intercept), one, threads)[0])
    return _Solved(np.vstack(parts)[np.argsort(np.concatenate(places))])


def _solve_table(data: Data, table: Table, alpha: Penalty, threads: int) -> _Solved:
    terms = table.design.terms

    def on_table(solver: sparse.Solver) -> _Solved:
        found = solver.coefficients(np.atleast_1d(alpha))
        if alpha != 0 or isinstance(solver, Dual):
            return _Solved(found)
        return _Solved(found, solver.undetermined_columns().tolist())

    def on_dense_columns(dense: Data) -> _Solved:
        design = Design.of(dense.X, dense.y, dense.weights, table.design.intercept)
        found = _solve(dense, design, alpha, threads).coefficients
        found[:, 0] -= found[:, terms:] @ design.shift[data.X.shape[1] : dense.X.shape[1]]
        return _Solved(found)

    solved = sparse.run(data, table, threads, on_table, on_dense_columns)
    coefficients = np.zeros((len(solved.coefficients), terms + table.declared))
    coefficients[:, np.r_[:terms, terms + table.places]] = solved.coefficients
    return solved._replace(coefficients=coefficients)


def hold_out(data: Data, intercept: bool, alpha: Penalty, scheme: Scheme, threads: int) -> HeldOut:
    if not isinstance(alpha, float):
        return _hold_out_each(data, intercept, for_each_response(alpha, data), scheme, threads)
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
        together = _hold_out_together(data, intercept, alphas, scheme, threads)
        if together is not None:
            return together
    shape = np.asarray(data.y).shape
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
        for one, columns in responses_by_penalty(np.array(alpha))
    ]


def for_each_response(alpha: tuple[float, ...], data: Data) -> Floats:
    responses = math.prod(np.asarray(data.y).shape[1:])
    if len(alpha) != responses:
        raise ValueError(f"alpha has {len(alpha)} values but y has {responses} responses")
    return np.array(alpha)


def responses_by_penalty(alphas: Floats) -> Iterator[tuple[float, Rows]]:
    order = np.argsort(alphas, kind="stable")
    distinct, starts = np.unique(alphas[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)


def _by_penalty(data: Data, alphas: Floats) -> Iterator[tuple[float, Rows, Data]]:
    """Each distinct penalty, the responses that have it, and the data with those alone."""
    y = np.reshape(np.asarray(data.y), (len(data.X), -1))
    return (
        (alpha, columns, replace(data, y=y[:, columns])) for alpha, columns in responses_by_penalty(alphas)
    )
