"""Films a scripted Jaco arm that reaches a target, and then one that picks up a brick."""

import imageio.v2 as imageio
import jax
import jax.numpy as jnp

import mjxctrl

GAIN = 5.0  # Per second.
OPEN, HOLDING = 0.6, 0.8  # Finger angles in radians.


def steer(task, physics, target, across):
    """Joint speeds that point the hand down at `target`, with its thumb on the line `across`."""
    hinges, site = physics.bind(task.arm.hinges), physics.bind(task.hand.pinch_site)
    axes = site.xmat.reshape(3, 3).T
    across *= jnp.where(axes[0] @ across < 0, -1, 1)
    turn = jnp.cross(axes[2], jnp.array([0, 0, -1.0])) + jnp.cross(axes[0], across)
    jacobian = jnp.hstack([jnp.cross(hinges.xaxis, site.xpos - hinges.xanchor), hinges.xaxis])
    error = jnp.concatenate([target - site.xpos, turn / 2])
    speeds = GAIN * jnp.linalg.solve(jacobian @ jacobian.T + 1e-4 * jnp.eye(6), jacobian @ error)
    return speeds / jnp.maximum(jnp.abs(speeds).max() / 0.6, 1)  # Within the motors' range.


def reach(task, physics):
    across = physics.bind(task.hand.pinch_site).xmat.reshape(3, 3)[:, 0]
    return jnp.append(steer(task, physics, physics.bind(task.target).xpos, across), jnp.zeros(3))


def pick_up(task, physics):
    brick, fingers = physics.bind(task.prop.outline), physics.bind(task.hand.joints).qpos
    hand, across = task.hand.position(physics), brick.xmat.reshape(3, 3)[:, 0].at[2].set(0)
    thumb = physics.bind(task.hand.pinch_site).xmat.reshape(3, 3)[:, 0]
    askew = jnp.linalg.norm(hand[:2] - brick.xpos[:2]) + jnp.abs(jnp.cross(thumb, across)[2]) / 10
    above = brick.xpos.at[2].add(jnp.clip(3 * askew - 0.01, 0, 0.1))
    is_around = jnp.linalg.norm(hand - brick.xpos) < 0.02
    is_stalled = jnp.abs(physics.bind(task.hand.joints).qvel).max() < 0.3
    holds = is_around & (fingers.min() > HOLDING) & (is_stalled | (brick.xpos[2] > 0.02))
    target = jnp.where(holds, hand.at[2].set(0.35), above)
    grip = jnp.where(is_around, 1.0, GAIN * (OPEN - fingers))
    return jnp.append(steer(task, physics, target, across), grip)


def play(env, controller):
    return jax.jit(lambda state: env.step(state, controller(env.task, state.physics)))


if __name__ == "__main__":
    with imageio.get_writer("pick_up.mp4", fps=12.5) as video:
        for name, controller in {"reach_site": reach, "lift_brick": pick_up}.items():
            env = mjxctrl.load(f"manipulation/{name}_features", backend="mujoco", time_limit=6)
            step, (state, _) = play(env, controller), env.reset(jax.random.key(0))
            for i in range(env.episode_length):
                state, timestep = step(state)
                if i % 2 == 0:
                    video.append_data(env.render(state))
            print(f"{name} ends with a reward of {timestep.reward:.2f}.")
