"""Which agent to train, with what settings, and for how long."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import jax

from mjxctrl.agents.algorithms.a3c import A3C
from mjxctrl.agents.algorithms.agent import Agent, check_multiple
from mjxctrl.agents.algorithms.d4pg import D4PG
from mjxctrl.agents.algorithms.ddpg import DDPG
from mjxctrl.agents.algorithms.dsac import DSAC
from mjxctrl.agents.algorithms.off_policy import OffPolicy
from mjxctrl.agents.algorithms.ppo import PPO
from mjxctrl.agents.algorithms.sac import SAC
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.networks.encoder import Encoder
from mjxctrl.agents.settings import Setting, checked
from mjxctrl.errors import UsageError, unknown
from mjxctrl.physics.transforms.platforms import on_cpu

Entry = TypeVar("Entry")

AGENTS: dict[str, type[Agent]] = {
    "a3c": A3C, "ddpg": DDPG, "d4pg": D4PG, "ppo": PPO, "sac": SAC, "dsac": DSAC,
}  # fmt: skip

# Tassa et al. 2018, arXiv 1801.00690. docs/agents.md lists what it leaves open.
_PAPER_STEPS = 10**8
_PAPER_DPG = {
    "normalize": False, "layer_norm": False, "action_layer": 1, "learning_rate": 1e-4,
    "policy_widths": (300, 200), "critic_widths": (400, 300),
}  # fmt: skip
_PAPER: dict[str, dict[str, Any]] = {
    "a3c": {
        "envs": 32, "workers": 32, "widths": (256, 128), "normalize": False, "reward_scale": 1.0,
        "learning_rate": 5e-5, "final_learning_rate": 0.0, "decay_steps": _PAPER_STEPS,
        "epsilon": 0.1, "entropy_weight": 3e-3, "unroll": 20,
    },
    "ddpg": _PAPER_DPG | {
        "envs": 1, "updates": 10, "batch_size": 64, "return_steps": 1, "target_rate": 1e-3,
    },
    "d4pg": _PAPER_DPG | {"envs": 32, "updates": 10, "return_steps": 5, "target_period": 100},
}  # fmt: skip

# By the most actuators that a body has: steps, and the off-policy agents' updates and critic.
_KINDS = {
    2: (1_000_000, 16, (128, 128)),
    8: (1_000_000, 24, (128, 128)),
    math.inf: (10_000_000, 32, (256, 256)),
}
_ON_POLICY_STEPS = 10  # Times as many.
_ON_ACCELERATOR = 8  # Times the environments, the batch and the steps.
# From state, times the environments again, and what grows with them, if not the updates.
_WIDER = 4
_WITH_MORE_ENVS: dict[type[Agent], dict[str, int]] = {
    A3C: {"workers": _WIDER}, PPO: {"minibatches": _WIDER}, DSAC: {"batch_size": 2},
}  # fmt: skip

# From pixels, where an update costs far more and a step of replay takes 21 kB at 84 by 84.
_PIXELS_OFF_POLICY: dict[str, Setting] = {
    "envs": 16, "updates": 40, "batch_size": 64, "replay_size": 100_000, "warmup_steps": 2000,
}  # fmt: skip
_PIXELS_ON_POLICY = {"envs": 32, "shared_convolutions": False}

# DSAC's, by the most actuators that a body has. docs/agents.md names the tasks that set them.
_DSAC: dict[float, tuple[int, dict[str, Setting]]] = {
    2: (3_000_000, {"return_steps": 10, "discount": 0.995}),
    5: (3_000_000, {"return_steps": 8}),
    15: (3_000_000, {}),
    math.inf: (
        4_000_000,
        {"policy_widths": (96, 96, 96), "critic_widths": (96, 192, 192, 192), "basis_period": 160},
    ),
}
# On an accelerator most of an update's time is in its launches, so a larger one costs little more.
_DSAC_ON_ACCELERATOR: dict[str, Setting] = {
    "policy_widths": (128, 256, 256), "critic_widths": (256, 512, 512, 512), "basis_period": 160,
}  # fmt: skip
_DSAC_FROM_PIXELS: tuple[int, dict[str, Setting]] = (
    1_000_000,
    _PIXELS_OFF_POLICY | {"unroll": 10, "channels": 16, "return_steps": 3, "discount": 0.995},
)
_MOST_MAP_SIDE = 10  # DSAC's convolutions halve an image until it is no larger.
_SIDES_A_SHIFT = 21  # It is moved by up to 4 pixels in 84.


def default_agent(preset: str | None, settings: Mapping[str, object]) -> str:
    """Presets and settings belong to one agent, and those that name none are SAC's."""
    return "sac" if preset or settings else "dsac"


def choose(
    name: str,
    preset: str,
    interface: Interface,
    changes: Mapping[str, Any],
    repeat: int = 1,
    budget: int | None = None,
) -> tuple[dict[str, Any], int]:
    """Every setting of an agent, and its budget of steps, each of `repeat` control steps.

    DSAC's learning rate and noise fall over the user's own `budget`, if there is one.
    """
    if name not in AGENTS:
        raise unknown("agent", name, AGENTS)
    if preset == "default":
        settings, steps = _default(AGENTS[name], interface)
    elif preset != "paper":
        raise unknown("preset", preset, ["default", "paper"])
    elif name in _PAPER:
        settings, steps = _PAPER[name], _PAPER_STEPS
    else:
        raise UsageError(f"The paper has no settings for {name}. Choose {', '.join(_PAPER)}.")
    if repeat > 1:
        steps //= repeat
        settings = settings | _for_repeat(name, settings, repeat)
    if budget and name == "dsac":
        settings = settings | {"decay_steps": budget}
    agent = build(name, interface, settings | dict(changes))
    check_multiple("envs", agent.envs, jax.device_count(), "the number of devices")
    agent.check(jax.device_count())
    if not agent.encoder:
        return _settings(agent), steps
    agent.encoder.check()
    return _settings(agent) | _settings(agent.encoder), steps


def build(name: str, interface: Interface, settings: Mapping[str, Any]) -> Agent:
    if name not in AGENTS:
        raise unknown("agent", name, AGENTS)
    of_encoder = _defaults(Encoder)
    defaults = _defaults(AGENTS[name]) | (of_encoder if interface.pixels else {})
    fields: dict[str, Any] = dict(interface.sizes)
    for key, value in settings.items():
        if key in of_encoder and not interface.pixels:
            raise UsageError(f"{key} is a setting for learning from pixels (--pixels).")
        if key not in defaults:
            raise unknown(f"setting of {name}", key, defaults)
        fields[key] = checked(Encoder if key in of_encoder else AGENTS[name], key, value)
    if interface.pixels:
        own = {key: fields.pop(key) for key in of_encoder if key in fields}
        fields["encoder"] = Encoder(shape=interface.stack_shape, history=interface.history, **own)
    return AGENTS[name](**fields)


def _settings(part: Agent | Encoder) -> dict[str, Any]:
    return {key: getattr(part, key) for key in _defaults(type(part))}


def _defaults(kind: type[Agent | Encoder]) -> dict[str, Any]:
    fields = dataclasses.fields(kind)
    return {x.name: x.default for x in fields if x.default not in (dataclasses.MISSING, None)}


def _default(kind: type[Agent], interface: Interface) -> tuple[dict[str, Any], int]:
    steps, updates, widths = _by_size(_KINDS, interface)
    scale = jax.device_count() * (1 if on_cpu() else _ON_ACCELERATOR)
    settings: dict[str, Any] = {"envs": kind.envs}
    if issubclass(kind, OffPolicy):
        settings |= {"updates": updates, "critic_widths": widths, "batch_size": kind.batch_size}
        settings |= _PIXELS_OFF_POLICY if interface.pixels else {}
        if kind is DSAC:
            steps, own = _for_dsac(interface, scale)
            settings |= own
        settings["batch_size"] *= scale
    else:
        steps *= _ON_POLICY_STEPS
        settings |= {"decay_steps": steps * scale} | (_PIXELS_ON_POLICY if interface.pixels else {})
    settings["envs"] *= scale
    if not (on_cpu() or interface.pixels):
        factors = {"envs": _WIDER} | _WITH_MORE_ENVS.get(kind, {"updates": _WIDER})
        for name, factor in factors.items():
            settings[name] = factor * settings.get(name, getattr(kind, name))
    return settings, steps * scale


def _by_size(table: Mapping[float, Entry], interface: Interface) -> Entry:
    return next(x for most, x in table.items() if len(interface.minimum) <= most)


def _for_dsac(interface: Interface, scale: int) -> tuple[int, dict[str, Setting]]:
    steps, settings = _by_size(_DSAC, interface)
    settings = {"critic_widths": DSAC.critic_widths, "updates": DSAC.updates, **settings}
    if interface.pixels:
        side = min(interface.stack_shape[1:3])
        halvings = max(math.ceil(math.log2((side + 1) / (_MOST_MAP_SIDE + 1))), 1)
        steps, from_pixels = _DSAC_FROM_PIXELS
        settings |= from_pixels
        settings["strides"] = (2,) * halvings
        settings["random_shift"] = max(round(side / _SIDES_A_SHIFT), 1)
    else:
        settings["replay_size"] = DSAC.replay_size * scale
    settings |= {} if on_cpu() else _DSAC_ON_ACCELERATOR
    return steps, settings | {"decay_steps": steps * scale}


def _for_repeat(name: str, settings: Mapping[str, Any], repeat: int) -> dict[str, Any]:
    """There are fewer steps, and each has the sum of several rewards."""
    if name == "d4pg":
        return {"least_value": repeat * D4PG.least_value, "most_value": repeat * D4PG.most_value}
    changes = {"discount": round(settings["discount"] ** repeat, 4)} if name == "dsac" else {}
    if "decay_steps" in settings:
        changes["decay_steps"] = settings["decay_steps"] // repeat
    return changes
