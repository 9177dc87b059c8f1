"""A trained policy as an ONNX model."""

import importlib.util
import json
import multiprocessing
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np

from mjxctrl.agents.interface import Interface
from mjxctrl.agents.policy import load_policy
from mjxctrl.agents.storage import runs
from mjxctrl.composer.observation.observer import FLAT_OBSERVATION_KEY
from mjxctrl.errors import UsageError

FORMAT = 1
_OPSET = 17  # The first with layer normalisation. Runtimes since 2022 have it.
_BATCH, _OUTPUT = "batch", "action"


def describe(interface: Interface) -> dict[str, object]:
    """What a program needs to know in order to feed the model."""
    order = [{"name": name, "shape": shape} for name, shape in interface.observation.items()]
    return {
        "format": FORMAT,
        "inputs": {name: [_BATCH, *x.shape] for name, x in _inputs(interface).items()},
        "observations": order,
        "action_minimum": interface.minimum,
        "action_maximum": interface.maximum,
    }


def to_onnx(folder: Path, metadata: Mapping[str, object]) -> bytes:
    """A run's policy, in float32, for any size of batch. The `metadata` is stored as JSON."""
    if importlib.util.find_spec("jax2onnx") is None:
        raise UsageError('Export needs jax2onnx. Install it with: pip install "mjxctrl[onnx]"')
    # jax2onnx replaces some of JAX's functions for good, so it gets a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_convert, folder, metadata).result()


def _convert(folder: Path, metadata: Mapping[str, object]) -> bytes:
    jax.config.update("jax_enable_x64", False)
    policy, inputs = load_policy(folder), _inputs(runs.read_config(folder).interface)

    import jax2onnx
    import onnx

    def act(*arrays: jax.Array) -> jax.Array:
        return policy(dict(zip(inputs, arrays, strict=True)))

    model = jax2onnx.to_onnx(
        act,
        [jax.ShapeDtypeStruct((_BATCH, *x.shape), x.dtype) for x in inputs.values()],  # type: ignore[arg-type]
        model_name="policy",
        opset=_OPSET,
        input_names=list(inputs),
        output_names=[_OUTPUT],
    )
    onnx.helper.set_model_props(model, {key: json.dumps(x) for key, x in metadata.items()})
    return bytes(model.SerializeToString())


def _inputs(interface: Interface) -> dict[str, jax.ShapeDtypeStruct]:
    """For one environment."""
    inputs = {}
    if size := interface.sizes["observation_size"]:
        inputs[FLAT_OBSERVATION_KEY] = jax.ShapeDtypeStruct((size,), np.float32)
    if interface.pixels:
        inputs[interface.pixels_key] = jax.ShapeDtypeStruct(tuple(interface.pixels), np.uint8)
    return inputs
