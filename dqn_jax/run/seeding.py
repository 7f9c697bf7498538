"""Seeds for environments, derived so that runs, restarts and evaluations do not share streams."""

import enum

import numpy as np


class Purpose(enum.IntEnum):
    TRAINING = 0
    EVALUATION = 1
    ANALYSIS = 2


def env_seeds(seed: int, purpose: Purpose, step: int, count: int) -> list[int]:
    return (np.random.SeedSequence([seed, purpose, step]).generate_state(count) >> 1).tolist()  # envpool wants int32
