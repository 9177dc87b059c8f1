import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mjxctrl.agents.networks import soap

pytestmark = pytest.mark.usefixtures("float64")


def steps_of(optimizer, gradients):
    def update(state, gradient):
        return optimizer.update(gradient, state)[::-1]

    return jax.lax.scan(update, optimizer.init(jax.tree.map(lambda x: x[0], gradients)), gradients)[
        1
    ]


with_soap = jax.jit(lambda gradients: steps_of(soap.scale_by_soap(period=8), gradients))


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_turning_a_layers_inputs_and_outputs_turns_its_steps_alike(seed):
    """Adam's steps depend on the basis."""
    rng = np.random.default_rng(seed)
    gradients, (left, right) = rng.normal(size=(20, 4, 4)), stats.ortho_group.rvs(4, 2, rng)
    gradients[:8] = 0  # So the bases come from the ninth, and no variance from before them.
    turned = with_soap(left @ gradients @ right)
    np.testing.assert_allclose(turned[9:], left @ with_soap(gradients)[9:] @ right, atol=1e-5)


def test_it_fits_correlated_inputs_sooner_than_adam():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(256, 8)) * np.logspace(0, -2, 8) @ stats.ortho_group.rvs(8, 1, rng)
    wanted = rng.normal(size=(2, 4, 3))  # As a convolution's kernel.

    def error_after(scaling):
        optimizer = optax.chain(
            scaling, optax.scale_by_learning_rate(optax.linear_schedule(0.1, 0, 120))
        )

        def update(_, carry):
            loss = jax.grad(lambda x: ((inputs @ (x - wanted).reshape(8, 3)) ** 2).mean())
            step, state = optimizer.update(loss(carry[0]), carry[1])
            return carry[0] + step, state

        weights, _ = jax.lax.fori_loop(0, 120, update, (0 * wanted, optimizer.init(0 * wanted)))
        return np.abs(weights - wanted).max()

    assert error_after(soap.scale_by_soap(8)) < error_after(optax.scale_by_adam()) / 2


def test_a_bias_and_a_side_that_is_too_long_are_left_to_adam(monkeypatch):
    monkeypatch.setattr(soap, "_LONGEST_SIDE", 2)
    rng = np.random.default_rng(0)
    gradients = {"bias": rng.normal(size=(10, 2)), "kernel": rng.normal(size=(10, 3, 4))}
    steps = (steps_of(x, gradients) for x in (soap.scale_by_soap(8), optax.scale_by_adam(b2=0.99)))
    jax.tree.map(np.testing.assert_allclose, *steps)
