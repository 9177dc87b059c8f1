"""Stands in for `dm_control.suite.wrappers`. Each wraps any stateful `dm_env.Environment`."""

from mjxctrl.suite.wrappers import action_noise, action_scale, mujoco_profiling, pixels

__all__ = ["action_noise", "action_scale", "mujoco_profiling", "pixels"]
