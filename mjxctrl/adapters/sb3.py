"""Stable-Baselines3's vector interface, over one jitted batch."""

import time

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)

from mjxctrl.adapters.gym_vector import GymnasiumVectorEnv
from mjxctrl.errors import UsageError


class Sb3VecEnv(VecEnv):
    """`vector` restarts an environment in the step that ends its episode, as a `VecEnv` must."""

    def __init__(self, vector: GymnasiumVectorEnv):
        self._vector = vector
        super().__init__(
            vector.num_envs, vector.single_observation_space, vector.single_action_space
        )
        self.metadata["render_fps"] = vector.metadata["render_fps"]
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)
        self._started = time.time()

    def reset(self) -> VecEnvObs:
        observation, info = self._vector.reset(seed=self._seeds)
        self._reset_seeds()
        self._reset_options()
        self._returns[:], self._lengths[:] = 0, 0
        self.reset_infos = self._split(info)
        return observation

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, info = self._vector.step(self._actions)
        infos, done = self._split(info), terminated | truncated
        self._returns += reward
        self._lengths += 1
        finals = self._split(info.get("final_info", {}))
        for i in np.flatnonzero(done):
            self.reset_infos[i] = infos[i]
            infos[i] = infos[i] | finals[i] | {"terminal_observation": info["final_obs"][i]}
            seconds = time.time() - self._started
            infos[i]["episode"] = {"r": self._returns[i], "l": self._lengths[i], "t": seconds}
        for own, is_cut in zip(infos, truncated.tolist(), strict=True):
            own["TimeLimit.truncated"] = is_cut
        self._returns[done], self._lengths[done] = 0, 0
        return observation, reward.astype(np.float32), done, infos

    def get_images(self) -> list[np.ndarray | None]:
        return list(self._vector.render() or [None] * self.num_envs)

    def close(self) -> None:
        self._vector.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[object]:
        """The environments share their attributes."""
        is_space = attr_name in ("observation_space", "action_space")
        value = getattr(self._vector, f"single_{attr_name}" if is_space else attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise UsageError(
            f"{attr_name} cannot be set, since the environments are one compiled batch. Pass it to "
            f"mjxctrl.load, or draw it for each episode with vary."
        )

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[object]:
        if method_name != "render":
            raise UsageError(
                f"{method_name} cannot be called on each environment, since they are one compiled "
                f"batch. Use DummyVecEnv over adapters.to_gymnasium."
            )
        images = self.get_images()
        return [images[i] for i in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        """Each reports its episodes as a `Monitor` does."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _split(self, info: dict[str, np.ndarray]) -> list[dict[str, object]]:
        """Gymnasium's info has an array for each key "x", and under "_x" who has it."""
        keys = [x for x in info if f"_{x}" in info and x not in ("final_obs", "final_info")]
        return [{x: info[x][i] for x in keys if info[f"_{x}"][i]} for i in range(self.num_envs)]
