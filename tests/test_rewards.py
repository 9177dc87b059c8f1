import jax
import numpy as np
import pytest
from dm_control.utils import rewards as theirs
from hypothesis import given
from hypothesis import strategies as st

from mjxctrl.rewards import tolerance

SIGMOIDS = [
    "gaussian",
    "hyperbolic",
    "long_tail",
    "reciprocal",
    "cosine",
    "linear",
    "quadratic",
    "tanh_squared",
]


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
@given(
    lower=st.floats(-3, 3),
    width=st.floats(0, 2) | st.just(np.inf),
    margin=st.just(0.0) | st.floats(0.05, 3),
    at_margin=st.floats(0.01, 0.99),
)
def test_matches_dm_control(sigmoid, lower, width, margin, at_margin):
    x = np.append(np.linspace(-6.01, 6, 50), lower)
    options = ((lower, lower + width), margin, sigmoid, at_margin)
    with jax.enable_x64(), np.errstate(over="ignore"):
        np.testing.assert_allclose(
            tolerance(x, *options), theirs.tolerance(x, *options), atol=1e-12
        )


@pytest.mark.parametrize("sigmoid", ["cosine", "linear", "quadratic"])
def test_some_sigmoids_reach_zero(sigmoid):
    values = tolerance(np.array([0, 1, 5.0]), margin=1, sigmoid=sigmoid, value_at_margin=0)
    np.testing.assert_allclose(values, [1, 0, 0], atol=1e-7)


def test_bounds_and_margin_may_be_traced():
    judge = jax.jit(lambda upper, margin: tolerance(3.0, (0, upper), margin))
    np.testing.assert_allclose(
        [judge(1.0, 2.0), judge(1.0, 0.0), judge(4.0, 0.0)], [0.1, 0, 1], 1e-6
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigmoid": "gausian"}, "Did you mean 'gaussian'"),
        ({"bounds": (1, 0)}, "lower <= upper"),
        ({"margin": -1}, "margin must be 0 or more"),
        ({"value_at_margin": 0}, "may be 0 only for"),
        ({"value_at_margin": 1, "sigmoid": "linear"}, "between 0 and 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        tolerance(0.0, **options)
