"""Times Stable-Baselines3 or SBX on the matched work. Runs in the peers' own environment; prints steps per second.

With --score it learns for --seconds from the command's start, on a schedule as quick as that of breakout_cpu.flags, and
prints the steps and the mean of the last 100 games.
"""

import argparse
import time

import ale_py
import gymnasium
import psutil
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

gymnasium.register_envs(ale_py)
WARMUP_STEPS = 320
ENDLESS = 10**9


class Stopwatch(BaseCallback):
    """Starts once learning has run for a while, and ends the run `seconds` later."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.start = seconds, None

    def _on_step(self):
        return self.start is None or self.end[1] - self.start[1] < self.seconds

    def _on_rollout_start(self):
        self.end = (self.num_timesteps, time.perf_counter())
        if self.start is None and self.num_timesteps >= 2 * WARMUP_STEPS:
            self.start = self.end


class Deadline(BaseCallback):
    def __init__(self, seconds):
        super().__init__()
        self.end = psutil.Process().create_time() + seconds

    def _on_step(self):
        return time.time() < self.end


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["sb3", "sbx"])
    parser.add_argument("env")
    parser.add_argument("--num_envs", type=int)
    parser.add_argument("--subprocesses", action="store_true")
    parser.add_argument("--score", action="store_true")
    parser.add_argument("--seconds", type=float)
    args = parser.parse_args()
    if args.library == "sbx":
        from sbx import DQN
    else:
        from stable_baselines3 import DQN

    kind = SubprocVecEnv if args.subprocesses else DummyVecEnv
    if args.env == "CartPole-v1":
        env = make_vec_env(args.env, args.num_envs, seed=0, vec_env_cls=kind)
        policy, steps_per_update = "MlpPolicy", 1
        options = {"policy_kwargs": {"net_arch": [100, 100]}}
    else:
        env = VecFrameStack(make_atari_env(f"{args.env}NoFrameskip-v4", args.num_envs, seed=0, vec_env_cls=kind), 4)
        policy, steps_per_update, options = "CnnPolicy", 4, {}
    train_freq = max(1, steps_per_update // args.num_envs)
    options |= {
        "buffer_size": 10_000,
        "learning_starts": WARMUP_STEPS,
        "target_update_interval": 10_000,
        "exploration_initial_eps": 0.1,
        "exploration_final_eps": 0.1,
    }
    if args.score:
        options |= {
            "buffer_size": 100_000,
            "learning_starts": 10_000,
            "target_update_interval": 1000,
            "exploration_initial_eps": 1,
            "exploration_final_eps": 0.005,
            "exploration_fraction": 40_000 / ENDLESS,
        }
    gradient_steps = train_freq * args.num_envs // steps_per_update
    model = DQN(policy, env, batch_size=32, train_freq=train_freq, gradient_steps=gradient_steps, seed=0, **options)
    watch = (Deadline if args.score else Stopwatch)(args.seconds)
    model.learn(ENDLESS, callback=watch)
    env.close()
    if args.score:
        scores = [game["r"] for game in model.ep_info_buffer]
        print(f"{sum(scores) / len(scores):.1f} after {model.num_timesteps:,} steps")
    else:
        print((watch.end[0] - watch.start[0]) / (watch.end[1] - watch.start[1]))


if __name__ == "__main__":
    main()
