"""Stands in for `dm_control.suite.stacker`."""

from mjxctrl.suite import manipulator
from mjxctrl.suite.loading import loader
from mjxctrl.tasks.suite.stacker import Stack

__all__ = ["Physics", "Stack", "stack_2", "stack_4"]


class Physics(manipulator.Physics):
    """The arm is the manipulator's."""


stack_2 = loader("stacker/stack_2", Physics)
stack_4 = loader("stacker/stack_4", Physics)
