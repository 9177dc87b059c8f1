"""iLQR swings up the cartpole. Each iteration takes the whole plan's Jacobians in one batch."""

import jax
import jax.numpy as jnp

import mjxctrl

HORIZON, ITERATIONS = 400, 100
# The quadratic costs of the cart's position, the pole's angle, their rates, and the control.
RUNNING = jnp.diag(jnp.array([1.0, 1.0, 0.1, 0.1, 1.0]))
FINAL = 1000 * RUNNING[:4, :4]
STEP_SIZES = 0.5 ** jnp.arange(8)

physics = mjxctrl.load("cartpole/swingup", backend="kernel").reset(jax.random.key(0))[0].physics
start = jnp.concatenate([physics.data.qpos, physics.data.qvel])


def dynamics(x, u):
    data = physics.data.replace(qpos=x[:2], qvel=x[2:], ctrl=jnp.tanh(u))
    after = physics.replace(data=data).step().data
    return jnp.concatenate([after.qpos, after.qvel])


def cost(plan):
    return jnp.sum(plan @ RUNNING * plan) + plan[-1, :4] @ FINAL @ plan[-1, :4]


def simulate(plan, feedforward, feedback):
    """A plan has a row for each step: the state, and then the control."""

    def step(x, given):
        xu, k, gain = given
        u = xu[4:] + k + gain @ (x - xu[:4])
        return dynamics(x, u), jnp.concatenate([x, u])

    return jax.lax.scan(step, start, (plan, feedforward, feedback))[1]


def riccati(value, step):
    """From the cost-to-go's gradient and Hessian to those a step earlier."""
    (v_x, v_xx), (f_z, xu) = value, step
    q_z, q_zz = RUNNING @ xu + f_z.T @ v_x, RUNNING + f_z.T @ v_xx @ f_z
    k, gain = (-jnp.linalg.solve(q_zz[4:, 4:], x) for x in (q_z[4:], q_zz[4:, :4]))
    v_xx = q_zz[:4, :4] + q_zz[:4, 4:] @ gain
    return (q_z[:4] + q_zz[:4, 4:] @ k, (v_xx + v_xx.T) / 2), (k, gain)


@jax.jit
def improve(plan):
    jacobians = jax.vmap(jax.jacfwd(lambda xu: dynamics(xu[:4], xu[4:])))(plan)
    end = FINAL @ plan[-1, :4], FINAL
    _, (k, gains) = jax.lax.scan(riccati, end, (jacobians, plan), reverse=True)
    plans = jax.vmap(lambda size: simulate(plan, size * k, gains))(STEP_SIZES)
    return plans[jnp.argmin(jax.vmap(cost)(plans))]


def solve():
    plan = jnp.tile(jnp.append(start, 0.1), (HORIZON, 1))
    for _ in range(ITERATIONS):
        plan = improve(plan)
    return plan


if __name__ == "__main__":
    plan = solve()
    print(f"The pole ends {abs(plan[-1, 1]):.3f} radians from upright.")
