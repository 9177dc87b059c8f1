"""Starts in which things touch that random actions would seldom bring together."""

import numpy as np

AS_DRAWN = "as_drawn"


def ball_in_the_cup(physics, rng):
    physics.named.data.qpos[["ball_x", "ball_z"]] = rng.uniform(-0.015, 0.015), 0.335


def finger_at_the_spinner(physics, rng):
    while not -0.002 < min(physics.data.contact.dist, default=0) < 0:
        physics.data.qpos[:], physics.data.qvel[:] = rng.uniform(-1, 1, 3) * [0.7, 1.5, 3], 0
        physics.forward()


def object_in_the_hand(physics, rng):
    data = physics.named.data
    data.qpos[["finger", "thumb", "fingertip", "thumbtip"]], data.qvel[:] = 0, 0
    physics.forward()
    angle = np.pi - np.arctan2(*data.site_xmat["grasp", ["zx", "xx"]])
    # Any deeper, and the fingertips would close on the peg's guard and shoot it out.
    place = np.mean(data.site_xpos[["grasp", "pinch"]], axis=0)
    physics.data.qpos[-3:] = *place[::2], angle
    while data.qpos["thumb"] < 1 and min(physics.data.contact.dist, default=0) > -0.001:
        data.qpos[["finger", "thumb"]] += 0.005
        physics.forward()
    data.ctrl[:], data.ctrl["grasp"] = 0, 1
    physics.step(30)


def object_in_the_receptacle(physics, rng):
    data, target = physics.named.data, physics.model.nbody - 1
    angle = 2 * np.arctan2(*data.xquat[target, ["qy", "qw"]])
    data.qpos[-3:], data.qvel[:] = (*data.xpos[target, ["x", "z"]], angle), 0


def boxes_on_boxes(physics, rng):
    boxes = physics.data.qpos[8:].reshape(-1, 3)
    boxes[:] = [(rng.uniform(0.32, 0.34), 0.023 + 0.045 * i, 0) for i in range(len(boxes))]


def on_the_slope(physics, rng):
    physics.data.qpos[:7] = *rng.uniform(-12, 12, 2), 5, 1, 0, 0, 0
    while not physics.data.ncon:
        physics.data.qpos[2] -= 0.02
        physics.forward()


def ball_on_the_back(physics, rng):
    physics.data.qpos[-7:-4] = physics.data.qpos[:3] + rng.uniform(
        [-0.1, -0.1, 0.4], [0.1, 0.1, 0.45]
    )
    physics.data.qvel[-6:] = 0


def near_the_goal(name, physics):
    """Where the reward is so flat elsewhere that a search would not find the way."""
    data = physics.named.data
    if name.startswith("ball_in_cup"):
        ball_in_the_cup(physics, np.random.default_rng(0))
    elif name.startswith("manipulator"):
        object_in_the_receptacle(physics, None)
    elif name.startswith("stacker"):
        physics.data.qpos[8:10] = data.xpos["target", ["x", "z"]]
    elif name.startswith(("acrobot", "cartpole", "hopper", "pendulum")):
        physics.data.qpos[:] = 0
    elif name.startswith(("reacher", "swimmer", "fish/swim")):
        tip = {"reacher": "finger", "swimmer": "nose", "fish": "mouth"}[name.split("/")[0]]
        physics.named.model.geom_pos["target"] = data.geom_xpos[tip]
    elif name == "dog/fetch":
        physics.data.qpos[-7:-5], physics.data.qvel[-6:] = data.geom_xpos["target"][:2], 0
    elif name == "finger/spin":
        data.qvel["hinge"] = -25
    elif name.startswith("humanoid"):
        physics.data.qpos[:] = physics.model.qpos0
        physics.data.qpos[2:7] = (1.5, *((1, 1, 0, 0) if "CMU" in name else (1, 0, 0, 0)))


_BY_DOMAIN_OR_TASK = {
    "ball_in_cup": [ball_in_the_cup],
    "finger": [finger_at_the_spinner],
    "manipulator": [object_in_the_hand, object_in_the_receptacle, object_in_the_hand],
    "stacker": [boxes_on_boxes],
    "quadruped/escape": [on_the_slope],
    "quadruped/fetch": [ball_on_the_back],
    "dog/fetch": [ball_on_the_back],
}


def stage(name, episode, physics, rng):
    """Rearranges an episode, and names the moment. Every few stay as they were drawn."""
    stagings = [*_BY_DOMAIN_OR_TASK.get(name, _BY_DOMAIN_OR_TASK.get(name.split("/")[0], [])), None]
    if staging := stagings[episode % len(stagings)]:
        staging(physics, rng)
        physics.after_reset()
    return staging.__name__ if staging else AS_DRAWN
