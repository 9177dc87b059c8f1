import jax
import numpy as np
import pytest

from mjxctrl.physics.engine.solver import qcqp


@pytest.mark.parametrize("axes", [2, 5])
def test_the_friction_found_is_the_best_within_the_ball(axes):
    """In float32, with coefficients as unlike as the default ones for sliding and rolling."""
    rng, lanes = np.random.default_rng(0), 200
    friction = np.array([1, 1, 5e-3, 1e-4, 1e-4])[:axes, None]
    rows = friction[:, None] * rng.normal(size=(axes, 12, lanes))
    matrix, pull = np.einsum("ikl,jkl->ijl", rows, rows), friction * rng.normal(size=(axes, lanes))
    radius = 10 ** rng.uniform(-8, 5, lanes)
    x = np.array(jax.jit(qcqp.solve)(matrix, pull, radius), float)

    low, high = np.full(lanes, 1e-30), np.full(lanes, 1e30)
    for _ in range(80):  # Bisects for the multiplier.
        middle = np.sqrt(low * high)
        best = np.linalg.solve(matrix.T + middle[:, None, None] * np.eye(axes), pull.T[..., None])
        outside = np.linalg.norm(best, axis=(1, 2)) > radius
        low, high = np.where(outside, middle, low), np.where(outside, high, middle)
    assert 0.1 < np.mean(high > 1e-20) < 0.95
    error = np.linalg.norm(x.T - best[..., 0], axis=1) / np.linalg.norm(best, axis=(1, 2))
    assert error.max() < 1e-4
