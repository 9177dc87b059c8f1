"""A trained policy as a plain function."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mjxctrl.agents.algorithms.agent import Learner
from mjxctrl.agents.networks.normalizer import AnyNormalizer
from mjxctrl.agents.storage import checkpoints, runs

Policy = Callable[[Any], jax.Array]


def load_policy(run_dir: str | os.PathLike[str]) -> Policy:
    """The deterministic policy of a run's latest checkpoint: `policy(observation) -> action`.

    It takes an observation of mjxctrl's or dm_control's, or the flat form of one, with any leading
    axes. Pixels are uint8, and stacked as in training. It is pure, so it works under `jit` and
    `vmap`.
    """
    folder = Path(run_dir)
    config, checkpoint = runs.read_config(folder), checkpoints.require_latest(folder)
    agent = config.build_agent()
    shapes = jax.eval_shape(
        lambda: policy_arrays(agent.start(jax.random.key(0)), agent.new_normalizer())
    )
    here = NamedSharding(Mesh(jax.local_devices()[:1], ["here"]), PartitionSpec())
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=here), shapes)
    arrays = jax.device_get(checkpoints.read(checkpoint, "policy", like))

    @jax.jit
    def policy(observation: Any) -> jax.Array:
        seen = arrays["normalizer"](config.interface.observe(observation))
        return config.interface.to_action(agent.act(arrays["weights"], seen))

    return policy


def policy_arrays(learner: Learner, normalizer: AnyNormalizer) -> dict[str, Any]:
    return {"weights": learner.policy.weights, "normalizer": normalizer}
