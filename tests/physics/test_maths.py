"""Properties of the small routines under the stages."""

import jax
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mjxctrl.physics.stages import linalg, rays
from mjxctrl.physics.stages import vectors as vec
from mjxctrl.physics.stages.collision import packing

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@jax.jit
def ranked(flags):
    words = packing.to_words(flags)
    return packing.count(words), packing.nth_set(words, np.arange(len(flags))[:, None])


@given(rngs, st.sampled_from([1, 5, 32, 33, 100]), st.floats(0, 1))
def test_set_flags_are_found_in_order(rng, size, density):
    flags = rng.random((size, 4)) < density
    count, index = map(np.asarray, ranked(flags))
    for lane in range(4):
        np.testing.assert_array_equal(index[: count[lane], lane], np.flatnonzero(flags[:, lane]))


@given(rngs, st.sampled_from([1, 4, 45]))
def test_solve_inverts_the_product(rng, size):
    root = rng.normal(size=(size, size, 3))
    matrix = np.einsum("ikl,jkl->ijl", root, root) + np.eye(size)[..., None]
    x = rng.normal(size=(size, 3))
    solved = jax.jit(linalg.solve)(matrix, np.einsum("ijl,jl->il", matrix, x))
    np.testing.assert_allclose(solved, x, atol=1e-3)


@given(rngs)
def test_quaternions_and_matrices_rotate_alike(rng):
    p, q, v = (
        vec.unit(rng.normal(size=(4, 3))),
        vec.unit(rng.normal(size=(4, 3))),
        rng.normal(size=(3, 3)),
    )
    matrix, rotated = vec.quat_to_matrix(vec.quat_product(p, q)), vec.rotate(p, vec.rotate(q, v))
    np.testing.assert_allclose(vec.apply(matrix, v), rotated, atol=1e-5)
    np.testing.assert_allclose(vec.unapply(matrix, rotated), v, atol=1e-5)


@pytest.mark.parametrize("shape", ["SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX"])
@given(rngs)
def test_rays_meet_shapes_where_cs_do(shape, rng):
    kind, size = int(getattr(mujoco.mjtGeom, f"mjGEOM_{shape}")), rng.uniform(0.3, 1, 3)
    starts, directions = rng.normal(size=(2, 20, 3))
    directions[:3] = np.eye(3)
    expected = [
        mujoco.mju_rayGeom(np.zeros(3), np.eye(3).ravel(), size, start, direction, kind)
        for start, direction in zip(starts, directions, strict=True)
    ]
    with jax.enable_x64():
        actual = np.asarray(rays.distance(kind, size[:, None], starts.T, directions.T))
    np.testing.assert_allclose(np.where(np.isinf(actual), -1, actual), expected, atol=1e-9)
