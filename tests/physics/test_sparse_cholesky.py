"""The `kernel` backend's factorisation, as generated code, against NumPy."""

import numpy as np
import pytest

from mjxctrl.physics.engine.math.sparse_cholesky import LowerTriangle
from mjxctrl.physics.transforms.codegen.targets import CPU, THREAD, WARP
from mjxctrl.physics.transforms.platforms import lowering_for
from tests.physics.codegen.support import run_natively


def solved(matrix, diagonal, rows, rhs):
    whole = LowerTriangle.of(matrix[..., None]).plus_diagonal(diagonal[:, None])
    whole = whole.plus_outer(rows[..., None], 2 * rows[..., None])
    return whole.solve(rhs[..., None])[..., 0]


def forest(rng, size):
    """A mass matrix of a few trees, and the rows of contacts between any two of their links."""
    lineage = np.eye(size, dtype=bool)
    for i in range(1, size):
        lineage[i] |= lineage[rng.integers(max(i - 3, 0), i)] & (rng.random() < 0.9)
    root = lineage * rng.normal(size=(size, size))
    rows = lineage[rng.integers(size, size=(2, 3))].any(0) * rng.normal(size=(3, size))
    return (
        root.T @ root,
        rng.uniform(1, 2, size),
        rows * rng.integers(2),
        rng.normal(size=(2, size)),
    )


@pytest.mark.parametrize(
    ("size", "target"), [(13, CPU), (32, CPU), (70, CPU), (27, THREAD), (35, WARP)]
)
def test_it_solves_whatever_the_sparsity_and_keeps_a_nan(size, target, float64):
    rng = np.random.default_rng(size)
    given = [np.stack(x) for x in zip(*(forest(rng, size) for _ in range(50)), strict=True)]
    matrix, diagonal, rows, rhs = given
    whole = matrix + diagonal[:, None] * np.eye(size) + 2 * rows.mT @ rows
    rows[0, 0, 0] = np.nan
    with lowering_for("kernel"):
        actual = run_natively(solved, *given, target=target)
    np.testing.assert_allclose(actual[1:], np.linalg.solve(whole, rhs.mT).mT[1:], atol=1e-12)
    assert np.isnan(actual[0]).any()
