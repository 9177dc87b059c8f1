"""The host's half of training: iterate, score, save, and stop when told to."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax
import jax.numpy as jnp

from mjxctrl.agents import devices
from mjxctrl.agents.policy import Policy, load_policy, policy_arrays
from mjxctrl.agents.storage import checkpoints, metrics, runs
from mjxctrl.agents.training import planning
from mjxctrl.agents.training.display import Display
from mjxctrl.agents.training.loop import Carry, Loop, summarize
from mjxctrl.composer.environment import Environment
from mjxctrl.composer.rollout import scored_steps
from mjxctrl.errors import TrainingError, UsageError
from mjxctrl.physics.physics import most_contacts

_SECONDS_BETWEEN_SAVES = 600
# A scoring makes no checkpoint while the last one took over so many seconds, and this share of the
# time since. A GPU's replay buffer would otherwise take longer to save than to learn from.
_SLOW_SAVE, _MOST_SAVING_SHARE = 3.0, 0.1
_FEWEST_SCORINGS, _MOST_SCORINGS = 10, 100


def train(
    env: Environment,
    out: str | os.PathLike[str],
    *,
    agent: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    resume: bool = False,
    progress: bool = True,
) -> Policy:
    """Trains on all of JAX's devices, and returns the policy that `load_policy(out)` would.

    Ctrl-C saves, and then raises `KeyboardInterrupt`. An argument that is None takes the resumed
    run's value, or else its default.

    Args:
      env: Any environment. All agents but A3C learn from `Pixels`, stacked or not.
      out: A new or empty folder, for the configuration, metrics and checkpoints.
      agent: "a3c", "ddpg", "d4pg", "ppo", "sac" or "dsac". The default is "dsac", or "sac" if a
        preset or settings are given.
      steps: How many to reach, over all environments. The default suits the size of the body.
      seed: Of the weights, the episodes and the exploration; by default 0.
      preset: "default", or "paper" for the settings of the Control Suite's paper.
      settings: Changes to the preset, such as `{"discount": 0.95}`.
      minutes: Ends the run sooner, once it has taken so long in all, compiling included.
      resume: Goes on with the run in `out`, if there is one.
      progress: Shows progress on stderr.

    Raises:
      TrainingError: A loss or a weight is not finite. The last good checkpoint is kept.
      OSError: The folder is full, read-only or gone. The last checkpoint is kept.
    """
    started, folder, is_leader = time.monotonic(), Path(out), jax.process_index() == 0
    most_seconds = planning.most_seconds(minutes)
    stored = planning.stored_config(folder, resume)
    config = planning.configure(env, stored, agent, preset, settings or {}, seed, steps)
    with devices.compiling_alike(), contextlib.ExitStack() as stack:
        devices.on_any_host(False)  # All hosts have read the folder before one writes to it.
        if is_leader:
            stack.enter_context(_claimed(folder))
            planning.stored_config(folder, resume)
        checkpoint = checkpoints.latest(folder)
        done = checkpoints.read_progress(checkpoint) if checkpoint else checkpoints.Progress()
        display = stack.enter_context(Display(config, done, shown=progress and is_leader))
        if done.steps and (done.steps >= config.steps or done.seconds >= most_seconds):
            flag = "--steps" if done.steps >= config.steps else "--minutes"
            display.say(f"That run is finished. More {flag} would take it further.")
            if is_leader:
                metrics.write(folder, done.rows)
            return load_policy(folder)
        loop = Loop(env, config.build_agent(), config.seed)
        carry = (
            checkpoints.read(checkpoint, "training", loop.shapes) if checkpoint else loop.start()
        )
        board = None
        if is_leader:
            runs.write_config(folder, config)
            with runs.updating(folder):
                board = metrics.Board(folder, done.rows)
            stack.callback(board.close)
        run = _Run(folder, config, loop, carry, done, started, board, display)
        stop = stack.enter_context(_stop_requests())
        run.finish(_scoring_period(config, env), most_seconds, stop)
    return load_policy(folder)


class _Run:
    def __init__(
        self,
        folder: Path,
        config: runs.Config,
        loop: Loop,
        carry: Carry,
        done: checkpoints.Progress,
        started: float,
        board: metrics.Board | None,
        display: Display,
    ):
        self._carry, self._steps, self._rows = carry, done.steps, done.rows
        self._folder, self._config, self._loop = folder, config, loop
        self._board, self._display, self._has_advised = board, display, False
        self._origin, self._saved_at = started - done.seconds, time.monotonic()
        self._seconds_to_save = 0.0

    def finish(self, scoring_period: int, most_seconds: float, stop: threading.Event) -> None:
        if not self._rows:
            self._score({})
            self._save()
        stride, budget = self._config.steps_an_iteration, self._config.steps
        is_over = False
        while not is_over:
            self._carry, losses = self._loop.iterate(self._carry, self._steps // stride)
            self._steps += stride
            for name, loss in losses.items():
                if not math.isfinite(loss):
                    raise self._diverged(name)
            self._display.advance(self._steps)
            unsaved = time.monotonic() - self._saved_at
            is_late, is_too_soon, is_over, is_stopping = devices.on_any_host(
                unsaved > _SECONDS_BETWEEN_SAVES,
                self._seconds_to_save > max(_SLOW_SAVE, _MOST_SAVING_SHARE * unsaved),
                self._steps >= budget or self._seconds() >= most_seconds,
                stop.is_set(),
            )
            is_due = self._steps // stride % scoring_period == 0
            if is_due or is_over:
                self._score(losses)
            if (is_due and not is_too_soon) or is_late or is_over or is_stopping:
                self._save()
            if is_stopping:
                self._display.say(f"Saved at step {self._steps:,}. --resume goes on from there.")
                raise KeyboardInterrupt

    def _score(self, losses: dict[str, float]) -> None:
        self._check_weights()
        score = self._loop.score(self._carry)
        row = {"steps": self._steps, "seconds": self._seconds(), "return": score}
        row |= summarize(self._carry.actors) | losses
        self._rows += (row,)
        self._display.report(row)
        if row["contact_overflow"] and not self._has_advised:
            most = int(most_contacts(self._carry.actors.state.physics).max())
            self._display.say(self._loop.backend.advice_on_overflow(most))
            self._has_advised = True
        if self._board:
            with runs.updating(self._folder):
                metrics.write(self._folder, self._rows)
                self._board.add(row)

    def _save(self) -> None:
        self._check_weights()
        began = time.monotonic()
        with runs.updating(self._folder):
            checkpoints.save(
                self._folder,
                checkpoints.Progress(self._steps, self._seconds(), self._rows),
                policy=policy_arrays(self._carry.learner, self._carry.normalizer),
                training=self._carry,
            )
        self._saved_at = time.monotonic()
        self._seconds_to_save = self._saved_at - began

    def _seconds(self) -> float:
        return round(time.monotonic() - self._origin, 2)

    def _check_weights(self) -> None:
        if not _all_finite((self._carry.learner, self._carry.normalizer)):
            raise self._diverged("weights")

    def _diverged(self, what: str) -> TrainingError:
        return TrainingError(
            f"The {what} stopped being finite by step {self._steps:,}. The last good checkpoint is "
            f"{checkpoints.latest(self._folder)}. Check that the task's rewards and observations "
            f"are finite, or lower learning_rate."
        )


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(tree)]).all()


def _scoring_period(config: runs.Config, env: Environment) -> int:
    """In iterations. Beyond the fewest, scorings take a quarter as many steps as training."""
    affordable = config.steps // (4 * config.build_agent().envs * scored_steps(env))
    count = min(max(affordable, _FEWEST_SCORINGS), _MOST_SCORINGS)
    return math.ceil(config.steps / config.steps_an_iteration / count)


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / runs.LOCK, blocking=False).acquire()
    except filelock.Timeout:
        raise UsageError(f"Another process is training in {folder}. Name a new folder.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to {folder} ({error.strerror}). Name another.") from None
    with lock:
        yield


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM sets the event. A second acts as it would have."""
    stop, in_main = threading.Event(), threading.current_thread() is threading.main_thread()
    before = {x: signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM) if in_main}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        stop.set()
        restore()

    for number in before:
        signal.signal(number, request)
    try:
        yield stop
    finally:
        restore()
