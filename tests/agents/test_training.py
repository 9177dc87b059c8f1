import dataclasses
import json
import signal
import types

import chex
import filelock
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mjxctrl
from mjxctrl import agents, wrappers
from mjxctrl.agents.algorithms import presets
from mjxctrl.agents.interface import Interface
from mjxctrl.agents.storage import checkpoints, runs
from mjxctrl.agents.training import planning
from mjxctrl.agents.training.loop import Loop
from mjxctrl.errors import OutOfMemoryError
from mjxctrl.physics.transforms.platforms import lowering_for
from tests.agents import tiny
from tests.agents.tiny import SEEN, metrics
from tests.slider import KEY, Slide, slider
from tests.support import quick_only

pytestmark = pytest.mark.xdist_group("training")


@pytest.mark.parametrize("agent", quick_only(tiny.SETTINGS, ["d4pg"]))
def test_ctrl_c_saves_and_a_resumed_run_is_the_same_bit_for_bit(agent, tmp_path, monkeypatch):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    iterate = Loop.iterate

    def interrupted(self, carry, iteration):
        if iteration == 2:
            signal.raise_signal(signal.SIGINT)
        return iterate(self, carry, iteration)

    monkeypatch.setattr("mjxctrl.agents.training.train._FEWEST_SCORINGS", 1)
    settings = {"decay_steps": 400} if agent == "dsac" else {}  # By default, the first budget.
    tiny.train(whole, agent, settings=settings, steps=400)  # The replay goes round.
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "iterate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            tiny.train(parts, agent, settings=settings, steps=200)
    assert checkpoints.latest(parts).name == "60"
    early = tiny.saved(parts, "policy")
    agents.train(slider(time_limit=0.6), parts, steps=400, resume=True)
    chex.assert_trees_all_equal(tiny.saved(parts), tiny.saved(whole))
    assert metrics(parts)[-1] | {"seconds": 0} == metrics(whole)[-1] | {"seconds": 0}
    assert all((x != early[key]).any() for key, x in tiny.saved(parts, "policy").items())


def test_a_finished_run_goes_further_as_if_it_had_never_stopped(finished, tmp_path):
    tiny.train(tmp_path, steps=40)
    tiny.train(tmp_path, steps=80, resume=True)
    chex.assert_trees_all_equal(tiny.saved(tmp_path), tiny.saved(finished))
    assert [row["steps"] for row in metrics(tmp_path)] == ["0", "20", "40", "60", "80"]
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("return")
    assert [x.value for x in board] == pytest.approx(
        [float(x["return"]) for x in metrics(finished)]
    )


@dataclasses.dataclass(frozen=True)
class Troubled(Slide):
    """Its starts are flagged, and after 0.9 s its reward is NaN."""

    def initialize(self, physics, key):
        return physics.flag(mjxctrl.Status.SAMPLING_EXHAUSTED, True)

    def reward(self, physics):
        return jnp.where(physics.data.time > 0.95, jnp.nan, 0)

    def terminated(self, physics):
        return False


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(tmp_path, capsys):
    with pytest.raises(agents.TrainingError, match=r"_loss stopped being finite by step 40.*/20\."):
        tiny.train(tmp_path, "ppo", slider(task=Troubled(), time_limit=2), {"phases": 1}, steps=200)
    assert np.isfinite(agents.load_policy(tmp_path)(SEEN))
    assert metrics(tmp_path)[-1]["sampling_exhausted"] == "4"
    assert "SAMPLING_EXHAUSTED in 4 episodes" in capsys.readouterr().err


@dataclasses.dataclass(frozen=True)
class Endless(Slide):
    def terminated(self, physics):
        return False


@dataclasses.dataclass(frozen=True)
class Push(Endless):
    """The reward is the force, so six steps give from -12 to 12."""

    def reward(self, physics):
        return physics.data.ctrl[0]


@pytest.mark.parametrize("agent", quick_only(["dsac", "sac"], ["dsac"]))
def test_an_agent_learns_to_push(agent, tmp_path):
    env = slider(task=Push(), time_limit=0.6)
    tiny.train(tmp_path, agent, env, {"learning_rate": 0.01, "updates": 20}, steps=120)
    first, *_, last = (float(row["return"]) for row in metrics(tmp_path))
    assert abs(first) < 1
    assert last > 9


@pytest.mark.parametrize(
    ("preset", "settings", "expected"),
    [(None, {}, "dsac"), ("default", {}, "sac"), (None, {"layer_norm": False}, "sac")],
)
def test_a_preset_or_settings_without_an_agent_are_sacs(preset, settings, expected):
    assert planning.configure(slider(), None, None, preset, settings, None, None).agent == expected


def test_a_run_ends_with_a_score_when_its_minutes_are_up(tmp_path, capsys):
    for _ in range(2):
        tiny.train(tmp_path, steps=4000, minutes=1e-6, resume=True)
        assert [row["steps"] for row in metrics(tmp_path)] == ["0", "20"]
    assert "More --minutes would take it further" in capsys.readouterr().err
    for wrong in (0, -1, float("nan"), "3"):
        with pytest.raises(ValueError, match="minutes must be a number above 0"):
            tiny.train(tmp_path, minutes=wrong, resume=True)


@pytest.mark.parametrize(
    ("side", "strides", "shift"), [(7, 1, 1), (21, 1, 1), (32, 2, 2), (64, 3, 3), (84, 3, 4)]
)
def test_dsac_halves_and_shifts_an_image_according_to_its_size(side, strides, shift):
    interface = Interface({}, [-1.0], [1.0], pixels=[3, side, side, 3], history=3)
    settings, steps = presets.choose("dsac", "default", interface, {}, repeat=4)
    assert (settings["strides"], settings["random_shift"]) == ((2,) * strides, shift)
    assert settings["decay_steps"] == steps
    assert settings["discount"] == pytest.approx(0.995**4, abs=1e-4)
    assert presets.choose("dsac", "default", interface, {}, 4, budget=77)[0]["decay_steps"] == 77


def test_environments_fall_into_their_phases_as_at_a_time_limit():
    env = slider(task=Endless(), time_limit=2)
    settings = tiny.SETTINGS["ppo"] | {"phases": 4, "unroll": 15}
    loop = Loop(env, presets.build("ppo", Interface.of(env), settings), seed=0)
    assert env.episode_length == 20
    actors = loop.iterate(loop.start(), 0)[0].actors
    np.testing.assert_array_equal(actors.state.steps, [15, 9, 4, 15])
    np.testing.assert_array_equal(actors.timestep.last(), [False, False, False, True])
    np.testing.assert_array_equal(actors.timestep.discount, 1)
    assert not actors.episodes.any()


@pytest.mark.sweep
def test_a_wrapped_environment_in_float64(tmp_path, float64):
    env = wrappers.FrameStack(mjxctrl.load("pendulum/swingup", backend="mujoco", time_limit=0.2), 2)
    policy = tiny.train(tmp_path, "d4pg", env)
    assert runs.read_config(tmp_path).wrappers == {"frames": 2}
    assert mjxctrl.rollout(env, KEY, policy)[1].last()[-1]


def test_a_policy_takes_mappings_flat_forms_and_batches(finished):
    policy = agents.load_policy(str(finished))
    action = policy(SEEN)
    assert action.shape == (1,)
    for form in (dict(reversed(SEEN.items())), np.array([0.3, 0.5]), {"observations": [0.3, 0.5]}):
        np.testing.assert_allclose(policy(form), action, rtol=1e-6)
    np.testing.assert_allclose(policy(np.tile([0.3, 0.5], (2, 3, 1)))[1, 2], action, rtol=1e-5)
    for wrong, message in [({"z": np.zeros(1)}, "lacks 'goal'"), (np.zeros(3), r"shape \[2\]")]:
        with pytest.raises(ValueError, match=message):
            policy(wrong)


def test_nothing_is_overwritten(run):
    def contents():
        return {x: x.read_bytes() for x in run.rglob("*") if x.is_file() and x.name != ".lock"}

    before = contents()
    for folder, options, message in [
        (run, {}, "holds a run"),
        (run.parent, {"resume": True}, "something other than a run"),
        (run / "config.json", {}, "something other than a run"),
        (run / "config.json/x", {}, "Cannot write"),
        (run, {"resume": True, "seed": 1}, "has seed 0, not 1"),
        (run, {"resume": True, "agent": "ppo"}, "has agent 'sac', not 'ppo'"),
        (run, {"resume": True, "settings": {"discount": 0.5}}, "has discount 0.99, not 0.5"),
    ]:
        with pytest.raises(ValueError, match=message):
            tiny.train(folder, **options)
    with filelock.FileLock(run / ".lock"), pytest.raises(ValueError, match="Another process"):
        tiny.train(run, resume=True, steps=999)
    tiny.train(run, resume=True)  # It is finished.
    assert contents() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"replay_size": 10**12}, r"Lower replay_size, which takes 2\d,000.0 GB"),
        ({"batch_size": 10**9, "updates": 1000}, "Lower batch_size or updates"),
        ({"replay_size": 8}, "at least 32"),
        ({"discont": 0.9}, "Did you mean 'discount'"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"learning_rate": float("nan")}, "must be a number"),
        ({"envs": None}, "whole number"),
        ({"critic_widths": [8, 0]}, "widths of 1 to 100 layers"),
        ({"envs": 2.5}, "whole number"),
        ({"critic_widths": 64}, r"\[256, 256\]"),
        ({"normalize": "no"}, "true or false"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tiny.train(tmp_path, settings=settings)
    assert not (tmp_path / "config.json").exists()


@pytest.mark.parametrize("name", ["a3c", "ddpg", "d4pg"])
@pytest.mark.sweep
def test_the_papers_presets_train(name, tmp_path):
    settings, steps = presets.choose(name, "paper", Interface.of(slider()), {})
    assert (settings["learning_rate"], steps) == (5e-5 if name == "a3c" else 1e-4, 10**8)
    early = {} if name == "a3c" else {"warmup_steps": 0, "replay_size": 10_000}
    options = {"agent": name, "preset": "paper", "settings": early}
    steps = 2 * settings["envs"] * settings["unroll"]
    agents.train(slider(time_limit=0.6), tmp_path, steps=steps, **options)
    assert float(metrics(tmp_path)[-1]["critic_loss"]) > 0


def test_settings_may_be_numpys_numbers():
    given = {"envs": np.int64(4), "discount": np.float32(0.5), "normalize": np.False_}
    given |= {"replay_size": 1e3, "policy_widths": np.array([8, 8]), "updates": jnp.int32(2)}
    settings, _ = presets.choose("sac", "default", Interface.of(slider()), given)
    assert json.dumps([settings[x] for x in given]) == "[4, 0.5, false, 1000, [8, 8], 2]"


@pytest.mark.parametrize("name", presets.AGENTS)
def test_on_a_gpu_the_same_budget_takes_a_quarter_of_the_steps_in_a_row(name):
    interface = Interface.of(slider())
    on_cpu, cpu_steps = presets.choose(name, "default", interface, {})
    with lowering_for("cuda"):
        on_gpu, gpu_steps = presets.choose(name, "default", interface, {})
    assert on_gpu["envs"] >= 2048
    assert gpu_steps / on_gpu["envs"] == cpu_steps / on_cpu["envs"] / 4
    updates = next(x for x in ("updates", "minibatches", "workers") if x in on_cpu)
    assert on_gpu[updates] == on_cpu[updates] * (1 if name == "dsac" else 4)
    if "batch_size" in on_cpu:
        assert on_gpu["batch_size"] == on_cpu["batch_size"] * (16 if name == "dsac" else 8)


def test_the_memory_check_counts_the_scratch_of_a_step(monkeypatch):
    class Wasteful(Slide):
        def reward(self, physics):
            return jnp.sort(jnp.sin(physics.data.qpos[0] * jnp.arange(1e7)))[5]

    env = slider(task=Wasteful())
    agent = presets.build("ppo", Interface.of(env), tiny.SETTINGS["ppo"])
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(available=1e8))
    with pytest.raises(OutOfMemoryError, match="Lower envs"):
        Loop(env, agent, seed=0)
