"""iLQR swings up the cartpole. Each iteration takes the whole plan's Jacobians in one batch."""

import jax
import jax.numpy as jnp

import mjxctrl

HORIZON, ITERATIONS = 400, 100
FINAL = 100  # The last state costs as much as this many steps.
STEP_SIZES = 0.5 ** jnp.arange(8)

physics = mjxctrl.load("cartpole/swingup", backend="kernel").reset(jax.random.key(0))[0].physics
start = jnp.concatenate([physics.data.qpos, physics.data.qvel])


def dynamics(x, u):
    data = physics.data.replace(qpos=x[:2], qvel=x[2:], ctrl=jnp.tanh(u))
    after = physics.replace(data=data).step().data
    return jnp.concatenate([after.qpos, after.qvel])


def residuals(xu):
    """A step costs the sum of their squares."""
    cart, angle, speed, spin, u = xu
    return jnp.array([cart, jnp.sin(angle), jnp.cos(angle) - 1, 0.1 * speed, 0.1 * spin, 0.1 * u])


def simulate(plan, feedforward, feedback):
    """A plan has a row for each step: the state, and then the control."""

    def step(x, given):
        xu, k, gain = given
        u = xu[4:] + k + gain @ (x - xu[:4])
        return dynamics(x, u), jnp.concatenate([x, u])

    return jax.lax.scan(step, start, (plan, feedforward, feedback))[1]


def riccati(value, step):
    """From the cost-to-go's gradient and Gauss-Newton Hessian to those a step earlier."""
    (v_x, v_xx), (f_z, xu) = value, step
    r_z = jax.jacfwd(residuals)(xu)
    q_z, q_zz = r_z.T @ residuals(xu) + f_z.T @ v_x, r_z.T @ r_z + f_z.T @ v_xx @ f_z
    k, gain = (-jnp.linalg.solve(q_zz[4:, 4:], x) for x in (q_z[4:], q_zz[4:, :4]))
    v_xx = q_zz[:4, :4] + q_zz[:4, 4:] @ gain
    return (q_z[:4] + q_zz[:4, 4:] @ k, (v_xx + v_xx.T) / 2), (k, gain)


@jax.jit
def improve(plan):
    jacobians = jax.vmap(jax.jacfwd(lambda xu: dynamics(xu[:4], xu[4:])))(plan)
    r_x = jax.jacfwd(residuals)(plan[-1])[:, :4]
    end = FINAL * r_x.T @ residuals(plan[-1]), FINAL * r_x.T @ r_x
    _, (k, gains) = jax.lax.scan(riccati, end, (jacobians, plan), reverse=True)
    plans = jax.vmap(lambda size: simulate(plan, size * k, gains))(STEP_SIZES)
    costs = (jax.vmap(jax.vmap(residuals))(plans) ** 2).sum(-1)
    return plans[jnp.argmin(costs.sum(1) + FINAL * costs[:, -1])]


def solve():
    plan = jnp.tile(jnp.append(start, 0.1), (HORIZON, 1))
    for _ in range(ITERATIONS):
        plan = improve(plan)
    return plan


if __name__ == "__main__":
    plan = solve()
    print(f"The pole ends {jnp.arccos(jnp.cos(plan[-1, 1])):.3f} radians from upright.")
