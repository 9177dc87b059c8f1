"""Stable-Baselines3's PPO learns to balance the cartpole, from 64 environments in one batch."""

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import mjxctrl

torch.set_num_threads(1)  # The networks are too small to gain from more.
envs = mjxctrl.adapters.to_sb3(mjxctrl.load("cartpole/balance"), 64)
model = PPO("MlpPolicy", envs, n_steps=32, batch_size=256, learning_rate=1e-3, seed=0)
model.learn(150_000)
mean, _ = evaluate_policy(model, envs, n_eval_episodes=64)
print(f"Mean return: {mean:.0f}")
