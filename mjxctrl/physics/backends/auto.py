"""`backend="auto"`. docs/performance.md has the measurements behind its rules."""

import hashlib
import importlib.metadata
import logging
import warnings

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxctrl import files
from mjxctrl.errors import CompilerError, UsageError
from mjxctrl.physics.backends.base import Backend
from mjxctrl.physics.backends.kernel import KernelBackend
from mjxctrl.physics.backends.native import NativeBackend
from mjxctrl.physics.backends.tuned import TunedBackend
from mjxctrl.physics.fields import INPUTS
from mjxctrl.physics.model import conversion
from mjxctrl.physics.transforms.codegen import call, compilers
from mjxctrl.physics.transforms.platforms import platform

# On a CPU, the most dofs at which each beats the `mujoco` backend.
_KERNEL_DOFS, _MJX_DOFS = 200, 27
# And at which `mjx` beats `kernel` too, with and without contacts.
_SMALL_DOFS, _SMALL_WITHOUT_CONTACTS = 9, 17
_CHECKED_STATES, _STEPS_BETWEEN = 64, 5

_log = logging.getLogger("mjxctrl")


def choose(
    model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
) -> Backend:
    backend, reason = _choose(model, contact_slots, extra_fields)
    _log.info('backend="auto" chose %s. %s', backend.name, reason)
    return backend


def relative_errors(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each row, the largest |a - b| / (1 + |b|). NaN counts as infinite."""
    errors = (np.abs(actual - expected) / (1 + np.abs(expected))).max(1, initial=0)
    return np.where(np.isnan(errors), np.inf, errors)


def is_as_promised(errors: np.ndarray) -> bool:
    """The median and the 95th percentile that docs/tasks.md promises of one step in float32."""
    return bool((np.quantile(errors, [0.5, 0.95], method="higher") < [1e-3, 3e-2]).all())


def _choose(
    model: mujoco.MjModel, contact_slots: int | None, extra_fields: tuple[str, ...]
) -> tuple[Backend, str]:
    arguments = model, contact_slots, extra_fields
    try:
        mjx = TunedBackend(*arguments)
    except UsageError as refusal:
        return NativeBackend(*arguments), str(refusal)
    is_small = model.nv <= (_SMALL_DOFS if mjx.slots else _SMALL_WITHOUT_CONTACTS)
    if platform() == "cpu" and is_small and not (mjx.slots and model.nmesh):
        return mjx, "It is the fastest for wide batches of a small model on a CPU."
    if platform() == "cpu" and model.nv > _KERNEL_DOFS:
        return NativeBackend(*arguments), "It is the fastest for a large model on a CPU."
    try:
        kernel, compiler = KernelBackend(*arguments), call.compiler()
        if platform() == "cpu":
            return kernel, "It is the fastest for a model of this size on a CPU."
        if _matches_c(kernel, compiler):
            return kernel, "A step of it matches C MuJoCo's on this GPU."
    except UsageError as lack:
        if isinstance(lack, CompilerError) and platform() == "cpu" and model.nv > _MJX_DOFS:
            return NativeBackend(*arguments), str(lack)
        return mjx, str(lack)
    except jax.errors.JaxRuntimeError as failure:
        cause = f"The kernel backend failed on this GPU: {failure}"
    else:
        cause = "The kernel backend differs from C MuJoCo on this GPU."
    warnings.warn(f"{cause} Using mjx. `mjxctrl bench` shows more.", RuntimeWarning, stacklevel=2)
    return mjx, cause


def _matches_c(kernel: KernelBackend, compiler: compilers.Compiler) -> bool:
    """A pass is remembered for this model, GPU, compiler, precision and release."""
    versions = [importlib.metadata.version(x) for x in ("mjxctrl", "jaxlib", "mujoco")]
    devices = sorted({x.device_kind for x in jax.local_devices()})
    key = repr((kernel.digest, devices, compiler, jnp.result_type(float), versions))
    record = compilers.cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.matches"
    if not record.exists() and is_as_promised(_step_errors(kernel)):
        files.replace(record, b"")
    return record.exists()


def _step_errors(backend: Backend) -> np.ndarray:
    """Of the velocities after one timestep, from states that C reaches under random controls."""
    model, rng = backend.mj_model, np.random.default_rng(0)
    data, states, expected = mujoco.MjData(model), [], []
    for _ in range(_CHECKED_STATES):
        data.ctrl = rng.uniform(-1, 1, model.nu)
        mujoco.mj_step(model, data, _STEPS_BETWEEN)
        states.append(jax.tree.map(np.copy, conversion.read_fields(data, INPUTS)))
        mujoco.mj_step(model, data)
        expected.append(data.qvel.copy())
    batch = jax.tree.map(lambda *xs: np.stack(xs), *states)
    actual = jax.jit(jax.vmap(lambda x: backend.step(x, {}, 1)["qvel"]))(batch)
    return relative_errors(np.asarray(actual), np.array(expected))
