import colorsys

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mjxctrl import rotations
from mjxctrl import variations as v

KEY, MANY = jax.random.key(0), np.zeros(4000)
unit_interval = st.floats(0, 1)
vectors = st.tuples(*[st.floats(-3, 3, allow_subnormal=False)] * 3).map(np.array)


@pytest.mark.parametrize(
    ("variation", "expected"),
    [
        (v.Uniform(-1, 3), stats.uniform(-1, 4)),
        (v.Normal(2, 0.5), stats.norm(2, 0.5)),
        (v.LogNormal(1, 0.3), stats.lognorm(0.3, scale=np.e)),
        (v.Exponential(2), stats.expon(scale=2)),
        (1 + 2 * v.Normal(), stats.norm(1, 2)),
        (v.Normal() - v.Normal(), stats.norm(0, 2**0.5)),
        (v.Normal(v.Normal()), stats.norm(0, 2**0.5)),
        (-v.Uniform() / 2, stats.uniform(-0.5, 0.5)),
        (np.e ** v.Normal(), stats.lognorm(1)),
        (v.Apply(jnp.abs, v.Normal()), stats.halfnorm()),
    ],
)
def test_continuous_distributions(variation, expected):
    assert stats.kstest(variation(KEY, MANY), expected.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("variation", "expected"),
    [
        (v.UniformInteger(2, 5), stats.randint(2, 5)),
        (v.Choice([2, 3, 4]), stats.randint(2, 5)),
        (v.Uniform(0, 6) // 2, stats.randint(0, 3)),
        (v.Poisson(2), stats.poisson(2)),
        (v.Bernoulli(0.2), stats.bernoulli(0.2)),
    ],
)
def test_discrete_distributions(variation, expected):
    drawn = np.asarray(variation(KEY, MANY))
    shares = [(drawn == x).mean() for x in range(8)]
    np.testing.assert_allclose(shares, expected.pmf(range(8)), atol=0.025)


def test_a_draw_is_for_each_entry_or_row_unless_shared():
    table = np.ones((50, 3))
    assert len(np.unique(v.Uniform()(KEY, table))) == 150
    assert len(np.unique(v.Multiplicative(v.Uniform(shared=True))(KEY, table))) == 1
    assert v.Uniform([0, 10], [1, 11])(KEY).astype(int).tolist() == [0, 10]
    assert len(np.unique(v.Choice([(1, 2, 3), (4, 5, 6)])(KEY, table), axis=0)) == 2
    rows = v.Constant([v.Uniform(), 0, 7])(KEY, table)
    assert [len(np.unique(column)) for column in rows.T] == [50, 1, 1]
    assert v.Gray(v.Uniform())(KEY, np.ones((50, 4))).std(0)[0] > 0.1
    assert (np.arange(2) + v.Constant(1))(KEY).tolist() == [1, 2]


def test_a_sequence_cycles_under_jit():
    draw = jax.jit(jax.vmap(lambda i: v.Additive(v.Sequence([1, 2, 4]))(KEY, 10, index=i)))
    assert draw(jnp.arange(5)).tolist() == [11, 12, 14, 11, 12]


def test_rotations_are_uniform_and_keep_lengths():
    turned = v.Rotated(v.UniformQuaternion())(KEY, np.tile([0, 0, 2.0], (4000, 1))) / 2
    for points in (turned, v.UniformDirection()(KEY, turned)):
        np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, rtol=1e-5)
        assert stats.kstest(points[:, 2], stats.uniform(-1, 2).cdf).pvalue > 0.01
    quarter = v.AxisAngle((0, 0, 5), np.pi / 2)
    np.testing.assert_allclose(v.Rotated(quarter)(KEY, [1.0, 0, 0]), [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(v.Rotated(quarter)(KEY, quarter(KEY)), [0, 0, 0, 1], atol=1e-6)


@given(unit_interval, unit_interval, unit_interval)
def test_hsv_is_the_standard_librarys(hue, saturation, value):
    expected = [*colorsys.hsv_to_rgb(hue, saturation, value), 0.5]
    np.testing.assert_allclose(v.Hsv(hue, saturation, value, 0.5)(KEY), expected, atol=1e-5)


@given(vectors, vectors, vectors)
def test_quaternions_are_mujocos(first, second, point):
    (p, q, product), turned = np.eye(4)[[0, 0, 0]], np.zeros(3)
    mujoco.mju_quatIntegrate(p, first, 1)
    mujoco.mju_quatIntegrate(q, second, 1)
    mujoco.mju_mulQuat(product, p, q)
    mujoco.mju_rotVecQuat(turned, point, product)
    ours = rotations.multiply(*(rotations.from_vector(jnp.array(x)) for x in (first, second)))
    np.testing.assert_allclose(ours, product, atol=1e-5)
    matrix = rotations.to_matrix(ours)
    np.testing.assert_allclose(matrix @ point, turned, atol=1e-5)
    for same in (rotations.from_matrix(matrix), rotations.from_vector(rotations.to_vector(ours))):
        np.testing.assert_allclose(rotations.rotate(same, jnp.array(point)), turned, atol=1e-5)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: v.Uniform(2, 1), "low <= high"),
        (lambda: v.Normal(np.nan), "finite"),
        (lambda: v.Bernoulli(2), "probability <= 1"),
        (lambda: v.AxisAngle((0, 0, 0), 1), "an axis"),
        (lambda: v.Choice([]), "at least one"),
        (lambda: v.Sequence([1, 2])(KEY), "index=i"),
        (lambda: v.Additive(1)(KEY), r"variation\(key, value\)"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
