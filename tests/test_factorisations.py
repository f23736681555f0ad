"""The sparse factorisations against dense algebra."""

import itertools

import numpy as np
import pytest

from colloca.linalg.bordered import Bordered
from colloca.linalg.elimination import Elimination
from colloca.linalg.multifrontal import BlockCholesky, NotPositiveDefinite

both_kinds = pytest.mark.parametrize("kind", [float, complex])


def drawn(rng, kind, *shape):
    values = rng.normal(size=shape)
    return values + 1j * rng.normal(size=shape) if kind is complex else values


def grid(*counts):
    """The places of blocks on a grid, and the pairs of neighbours."""
    places = np.array(list(itertools.product(*map(range, counts))), float)
    touching = np.abs(places[:, None] - places).sum(axis=2) == 1
    return places, np.argwhere(np.tril(touching))


def least_squares(rng, kind, sizes, pairs):
    """A matrix with some rows for each block, and some for each pair."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    own = owners[:, None] == owners
    shared = np.repeat((owners == pairs[:, :1]) | (owners == pairs[:, 1:]), 2, axis=0)
    pattern = np.vstack([own, own, shared])
    return pattern * drawn(rng, kind, *pattern.shape)


def factorised(elimination, matrix, ridge=0.0):
    ranges = np.split(np.arange(len(matrix)), np.cumsum(elimination.sizes)[:-1])
    diagonal = [matrix[np.ix_(rows, rows)] for rows in ranges]
    below = [matrix[np.ix_(ranges[i], ranges[j])] for i, j in elimination.pairs]
    return BlockCholesky(elimination, diagonal, below, ridge, pause=lambda: None)


def small_problem(rng, kind):
    places, pairs = grid(3, 3)
    elimination = Elimination.of([20] * len(places), pairs, places)
    return elimination, least_squares(rng, kind, elimination.sizes, pairs)


@both_kinds
@pytest.mark.parametrize("counts", [(1,), (20,), (6, 5), (3, 3, 3)])
def test_block_cholesky_solves_as_a_dense_solver_does(kind, counts):
    rng = np.random.default_rng(0)
    places, pairs = grid(*counts)
    sizes = rng.integers(1, 45, len(places)).tolist()
    pairs = pairs[rng.random(len(pairs)) < 0.85]  # some blocks may then stand apart
    rows = least_squares(rng, kind, sizes, pairs)
    matrix = rows.conj().T @ rows
    factors = factorised(Elimination.of(sizes, pairs, places), matrix, ridge=0.01)
    ridged = matrix + 0.01 * np.diag(matrix.diagonal())
    for count in 1, 3:
        rhs = drawn(rng, kind, count, len(matrix))
        np.testing.assert_allclose(factors.solve(rhs), np.linalg.solve(ridged, rhs.T).T, atol=1e-10)


def test_a_short_right_side_ends_in_zeros():
    rng = np.random.default_rng(0)
    elimination, rows = small_problem(rng, float)
    matrix = rows.T @ rows
    rhs = rng.normal(size=(2, 50))
    expected = rhs @ np.linalg.inv(matrix)[:50, :50]
    np.testing.assert_allclose(factorised(elimination, matrix).solve(rhs), expected, atol=1e-10)


def test_a_column_that_no_row_sees_gets_no_step():
    rng = np.random.default_rng(0)
    elimination, rows = small_problem(rng, float)
    rows[:, 47] = 0
    target = rng.normal(size=len(rows))
    (step,) = factorised(elimination, rows.T @ rows).solve((rows.T @ target)[None])
    np.testing.assert_allclose(step, np.linalg.lstsq(rows, target)[0], atol=1e-10)


def test_an_indefinite_matrix_is_refused():
    elimination, rows = small_problem(np.random.default_rng(0), float)
    matrix = rows.T @ rows
    lowest = np.linalg.eigvalsh(matrix)[0]
    with pytest.raises(NotPositiveDefinite):
        factorised(elimination, matrix - 1.01 * lowest * np.eye(len(matrix)))


def test_the_order_of_a_large_grid_is_complete_and_beats_a_band():
    """With n³ blocks of b rows, a band of n²b costs n³b (n²b)² operations."""
    n, b = 10, 100
    places, pairs = grid(n, n, n)
    elimination = Elimination.of([b] * n**3, pairs, places)
    fronts = elimination.fronts
    assert sorted(block for front in fronts for block in front.pivots) == list(range(n**3))
    for number, front in enumerate(fronts):
        for child in front.children:
            assert child < number
            assert set(fronts[child].rim) <= {*front.pivots, *front.rim}
    assert elimination.operations < n**7 * b**3 / 3


@both_kinds
@pytest.mark.parametrize(("lumped", "global_rows"), [(2, 0), (0, 3), (2, 3)])
def test_a_dense_border(kind, lumped, global_rows):
    rng = np.random.default_rng(0)
    elimination, sparse = small_problem(rng, kind)
    units = np.array([1e-9, 1e9])[:lumped]
    columns = drawn(rng, kind, len(sparse), lumped)
    rows = drawn(rng, kind, global_rows, sparse.shape[1] + lumped)
    whole = np.vstack([np.hstack([sparse, columns]), rows])
    target = drawn(rng, kind, len(whole))
    expected = np.linalg.lstsq(whole, target)[0]

    scales = np.concatenate([np.ones(sparse.shape[1]), units])
    scaled = whole * scales
    local = scaled[: len(sparse)]
    products = (local.conj().T @ (columns * units)).T
    factors = Bordered(factorised(elimination, sparse.conj().T @ sparse), products, scaled[len(sparse) :])
    (step,) = factors.solve((scaled.conj().T @ target)[None])
    np.testing.assert_allclose(step * scales, expected, atol=1e-10)
