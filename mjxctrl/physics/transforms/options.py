"""Options for XLA, in the programs that mjxctrl compiles itself. JAX takes none in a nested jit."""

import os

from mjxctrl.physics.transforms.platforms import platform

_COMMAND_BUFFER = "xla_gpu_enable_command_buffer"
# XLA's defaults, and WHILE. Unlike the flag, the option cannot add to the list.
_COMMANDS = "CONDITIONAL,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,FUSION,WHILE"


def compiler_options() -> dict[str, str | bool] | None:
    """On an NVIDIA GPU, loops join the CUDA graph, so that the host need not read their conditions.

    A user's own choice in `XLA_FLAGS` stands.
    """
    is_chosen = _COMMAND_BUFFER in os.environ.get("XLA_FLAGS", "")
    return {_COMMAND_BUFFER: _COMMANDS} if platform() == "cuda" and not is_chosen else None
