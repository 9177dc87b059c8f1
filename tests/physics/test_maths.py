"""Properties of the small routines under the stages."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mjxctrl.physics.engine.collision import bounding_volumes, cube_map, rays
from mjxctrl.physics.engine.math import bitsets, linalg, quaternions, sparse_vectors
from mjxctrl.physics.engine.math.arrays import total
from mjxctrl.physics.engine.math.sparse_vectors import ZERO, Vector
from mjxctrl.physics.transforms import fusion, loops

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@jax.jit
def ranked(flags):
    words = bitsets.to_words(flags)
    return bitsets.count(words), bitsets.nth_set(words, np.arange(len(flags))[:, None])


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
    solved = jax.jit(linalg.Symmetric.solve)(
        linalg.Symmetric(matrix), np.einsum("ijl,jl->il", matrix, x)
    )
    np.testing.assert_allclose(solved, x, atol=1e-3)


def unfolded(vector):
    return np.array([np.zeros((2, 3)) + (0 if x is ZERO else x) for x in vector])


def mixed(rng, size):
    """A vector of which each component is zero, known or traced."""
    kinds = (np.zeros((2, 1)), rng.normal(size=(2, 1)), jnp.asarray(rng.normal(size=(2, 3))))
    return Vector(kinds[i] * rng.normal() for i in rng.integers(3, size=size))


@given(rngs)
def test_folding_changes_no_result(rng):
    a, b = mixed(rng, 3), mixed(rng, 3)
    x, y = unfolded(a), unfolded(b)
    folded = sparse_vectors.cross(a, b) - a * sparse_vectors.dot(a, b) + b
    expected = np.cross(x, y, axis=0) - x * (x * y).sum(0) + y
    np.testing.assert_allclose(unfolded(folded), expected, rtol=1e-4, atol=1e-4)


def test_a_turn_in_a_plane_traces_nothing_across_it():
    turn = quaternions.from_axis_angle(
        Vector.split(np.array([[[0.0], [1], [0]]])), jnp.ones((1, 3))
    )
    assert (
        quaternions.rotate(turn, Vector.split(np.array([[[1.0], [0], [2]]]))).components[1] is ZERO
    )


@given(rngs)
def test_quaternions_and_matrices_rotate_alike(rng):
    p, q = (
        quaternions.normalize(Vector(jnp.asarray(rng.normal(size=(4, 2, 3))))) for _ in range(2)
    )
    v, matrix = mixed(rng, 3), quaternions.to_matrix(quaternions.multiply(p, q))
    rotated = quaternions.rotate(p, quaternions.rotate(q, v))
    np.testing.assert_allclose(
        unfolded(sparse_vectors.apply(matrix, v)), unfolded(rotated), atol=1e-5
    )


@jax.jit
def by_rows(table, used):
    def compute():
        summed = loops.reduce_rows(lambda x, rows: x + total(rows), table[0] * 0, used, table)
        return summed, loops.map_rows(jnp.square, used, table)

    return fusion.as_one_kernel(compute)


@given(rngs, st.integers(0, 6))
def test_loops_over_the_used_rows_give_what_whole_tables_do(rng, used):
    table = rng.normal(size=(6, 4)) * (np.arange(6) < used)[:, None]
    summed, squared = by_rows(table, used)
    np.testing.assert_allclose(summed, table.sum(0), atol=1e-5)
    np.testing.assert_allclose(squared, table**2, atol=1e-5)


def test_a_kernel_may_leave_an_argument_unread():
    def first(x, y):
        return fusion.as_one_kernel(lambda: (x + 1, y * 2))[0]

    assert jax.jit(first)(np.ones(3), np.ones(3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("shape", ["SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX"])
@given(rngs)
def test_rays_meet_shapes_where_cs_do(shape, rng):
    kind, size = int(getattr(mujoco.mjtGeom, f"mjGEOM_{shape}")), rng.uniform(0.3, 1, 3)
    starts, directions = rng.normal(size=(2, 20, 3))
    directions[:3] = np.eye(3)
    starts[3], directions[3] = size * [0, 0, 1.1], [1, 0, 5e-16]  # Parallel but for rounding.
    expected = [
        mujoco.mju_rayGeom(np.zeros(3), np.eye(3).ravel(), size, start, direction, kind)
        for start, direction in zip(starts, directions, strict=True)
    ]
    with jax.enable_x64():
        actual = np.asarray(rays.distance(kind, size[:, None], starts.T, directions.T))
    np.testing.assert_allclose(np.where(np.isinf(actual), -1, actual), expected, atol=1e-9)


@given(rngs, st.sampled_from([1, 4, 20]))
def test_the_mass_matrix_as_an_operator(rng, size):
    root, a, x = (rng.normal(size=shape) for shape in [(size, size, 1), (2, size, 1), (size, 1)])
    dense = root[..., 0] @ root[..., 0].T + a[..., 0].T @ a[..., 0] + 2 * np.eye(size)
    product, solved, trace = operated(np.einsum("ikl,jkl->ijl", root, root), a, x)
    np.testing.assert_allclose(product, dense @ x, atol=1e-4)
    np.testing.assert_allclose(solved, np.linalg.solve(dense, x), atol=1e-4)
    np.testing.assert_allclose(trace, np.trace(dense), rtol=1e-5)


@jax.jit
def operated(entries, a, x):
    matrix = linalg.Symmetric(entries).plus_outer(a, a).plus_diagonal(2 + 0 * x)
    return matrix.multiply(x), matrix.inverse()(x), matrix.trace()


@given(rngs, st.sampled_from([1, 8, 300]), st.sampled_from([1, 1e-3]))
def test_the_furthest_vertex_is_among_its_cells_candidates(rng, count, flatness):
    vertices = rng.normal(size=(count, 3))
    vertices *= [1, 2, flatness] / np.linalg.norm(vertices, axis=1, keepdims=True)
    on_edges = rng.integers(-4, 5, (3, 200)) / 4
    directions = np.hstack([rng.normal(size=(3, 200)), on_edges + (on_edges == 0).all(0)])
    cells, candidates = cube_map.cell_of(np.float32(directions)), cube_map.candidates(vertices)
    for reach, cell in zip((vertices @ directions).T, cells.tolist(), strict=True):
        assert reach.argmax() in candidates[cell]
    assert np.mean(list(map(len, candidates))) < 8


@given(rngs, st.integers(0, 2))
def test_a_meshs_capsule_holds_all_of_it_and_is_no_larger_than_its_sphere(rng, axis):
    vertices = rng.normal(size=(30, 3)) * rng.uniform(0.1, 3, 3)
    half, radius = bounding_volumes._smallest_capsule(vertices, axis)
    on_segment = np.clip(vertices, -half, half) * np.eye(3)[axis]
    assert np.linalg.norm(vertices - on_segment, axis=1).max() == pytest.approx(radius)
    assert radius <= np.linalg.norm(vertices, axis=1).max() + 1e-12
