"""dm_control's manipulation tasks as oracles, at moments that random actions never reach."""

import functools
import runpy
from pathlib import Path

import jax
import numpy as np
from dm_control import manipulation

import mjxctrl
from mjxctrl.composer.environment import compiled_task
from tests.parity import composed
from tests.support import stack

SCRIPTS = runpy.run_path(str(Path(__file__).parents[2] / "examples/pick_up.py"))
FEATURES = [x for x in mjxctrl.names("manipulation") if x.endswith("features")]
# The robot's and then a brick's qpos, after examples/pick_up.py has lifted it in C MuJoCo. It is
# written out because that episode magnifies rounding, and so ends elsewhere on each processor.
GRASP = (
    1.57943964, 2.67146754, 4.69198751, 2.76521301, 1.34076774, 0.34415552, 0.87903041, 1.32973289,
    1.35035241, -0.06075385, -0.03046498, 0.24443507, 0.38033336, -0.07565017, -0.00801747,
    -0.92171544,
)  # fmt: skip


def load_theirs(name, seed=0):
    env = manipulation.load(name.split("/")[1], seed)
    env.task.task_observables["front_close"].enabled = False
    return env


def reset_as_ours(theirs, ours):
    """Until their first brick is the fixed one. Else their contacts come in another order."""
    theirs.reset()
    while not np.array_equal(
        compiled_task(ours).backend.mj_model.jnt_bodyid, theirs.physics.model.jnt_bodyid
    ):
        theirs.reset()


def stage(theirs, moment):
    """Edits a start. Returns whether the task has such a moment."""
    task, physics = theirs.task, theirs.physics
    qpos = physics.data.qpos
    if moment == "grasped" and physics.model.nq > 9 and "duplo" in physics.model.body(17).name:
        qpos[:9], qpos[-7:] = GRASP[:9], GRASP[9:]
    elif moment in ("stacked", "nearly") and hasattr(task, "_bricks"):
        base, *others = (task._bricks[i] for i in task._desired_order)
        position, quaternion = map(np.array, base.get_pose(physics))
        pitch = 0.0192 if moment == "stacked" else 0.0199
        for level, brick in enumerate(others, 1):
            brick.set_pose(physics, position + np.array([0, 0, level * pitch]), quaternion)
    elif moment == "stacked" and hasattr(task, "_pedestal"):
        qpos[-7:] = [*physics.bind(task._pedestal.target_site).xpos, 1, 0, 0, 0]
        qpos[-5] += 0.0192 if physics.model.body(19).name.endswith("duplo2x4/") else 0.014
    elif moment == "nearly" and physics.model.nq == 9:
        physics.bind(task._target).pos = physics.bind(task.hand.pinch_site).xpos + 0.04
    elif moment == "nearly" and hasattr(task, "_target_height"):
        qpos[[9, 11]] += 0.3, 0.1
    elif moment != "start":
        return False
    physics.forward()
    return True


@functools.lru_cache(2)
def transitions(name, steps=4):
    """Our states on mujoco, actions, dm_control's outcomes, and which moment each belongs to."""
    theirs, rng, rows = load_theirs(name), np.random.default_rng(0), []
    ours, spec = mjxctrl.load(name, backend="mujoco", camera=False), theirs.action_spec()
    for moment in ("start", "grasped", "stacked", "nearly"):
        reset_as_ours(theirs, ours)
        for _ in range(steps * stage(theirs, moment)):
            action = rng.uniform(spec.minimum, spec.maximum)
            action[6:] = np.abs(action[6:]) if moment == "grasped" else action[6:]
            state, _ = ours.from_mujoco(theirs.physics.model, theirs.physics.data)
            outcome = composed.outcome(theirs.step(action))
            rows.append((jax.device_get(state), action, outcome, moment))
    return ours, *stack(rows)
