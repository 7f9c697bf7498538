"""Small environments whose right answers are known."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Constant(gymnasium.Env):
    """One state, and the same reward for every action."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, terminates=False, rewards=(1,)):
        self.terminates, self.rewards = terminates, rewards

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.ones(1, np.float32), self.rewards[(self.time - 1) % len(self.rewards)], self.terminates, False, {}


class Chain(gymnasium.Env):
    """Action 1 moves right, and the last move pays 1. Action 0 pays `consolation` and ends the episode."""

    action_space = spaces.Discrete(2)

    def __init__(self, length, consolation):
        self.length, self.consolation, self.observation_space = length, consolation, spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        if not action:
            return self.place, self.consolation, True, False, {}
        self.place += 1
        return self.place, float(self.place == self.length), self.place == self.length, False, {}


class Recall(gymnasium.Env):
    """A cue shows at the start only. Naming it four steps later pays 1, and naming the other costs 1."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        reward = (1.0 if action == self.cue else -1.0) * (self.time == 5)
        return np.array([0, self.time / 5], np.float32), reward, self.time == 5, False, {}


class Aim(Constant):
    """One step, with reward 1 − |a − (0.5, −1)|²."""

    action_space = spaces.Box(-2, 2, (2,))

    def step(self, action):
        assert self.action_space.contains(action)
        return np.ones(1, np.float32), 1 - float(np.sum((action - [0.5, -1]) ** 2)), True, False, {}


class Gamble(Constant):
    """One step. Action 0 pays 5, and action 1 pays 0 or 20."""

    def step(self, action):
        return np.ones(1, np.float32), 20.0 * self.np_random.integers(2) if action else 5.0, True, False, {}


class Gated(Constant):
    """Filmed games, which only evaluation plays, go on until the file $GATE exists."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__(terminates=True)
        self.render_mode = render_mode

    def step(self, action):
        if self.render_mode and os.environ["GATE"] == "hang":
            time.sleep(1000)
        self.terminates = not self.render_mode or os.path.exists(os.environ["GATE"])
        time.sleep(0 if self.terminates else 0.01)
        return super().step(action)

    def render(self):
        return np.zeros((2, 2, 3), np.uint8)


class Faulty(Constant):
    """At its 60th step in this process it does what $FAULT says, unless its seed is $FAULT_SPARES."""

    steps = 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.spared = str(seed) in os.environ.get("FAULT_SPARES", "").split()
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        fault = os.environ.get("FAULT") if self.steps == 60 and not self.spared else None
        if fault == "raise":
            raise ZeroDivisionError("the joystick broke")
        if fault == "hang":
            time.sleep(1000)
        observation, reward, *rest = super().step(action)
        return observation, np.nan if fault == "nan" else reward, *rest


class AnySpaces(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), 1.0, False, False, {}


def first_action_pays(step):
    return step.action == 0


gymnasium.register("Timeout-v0", Constant, max_episode_steps=5)
gymnasium.register("Terminal-v0", Constant, kwargs={"terminates": True})
gymnasium.register("SevenFour-v0", Constant, max_episode_steps=2, kwargs={"rewards": (7, 4)})
gymnasium.register("Chain-v0", Chain, kwargs={"length": 3, "consolation": 0.5})
gymnasium.register("Recall-v0", Recall)
gymnasium.register("Aim-v0", Aim)
gymnasium.register("Gamble-v0", Gamble)
gymnasium.register("Gated-v0", Gated)
gymnasium.register("Faulty-v0", Faulty, max_episode_steps=7)
_TWO = spaces.Discrete(2)
for _name, _observations, _actions in (
    ("Colour", spaces.Box(0, 255, (40, 48, 3), np.uint8), spaces.Discrete(3, start=-1)),
    ("Mixed", spaces.Dict(place=spaces.Discrete(3, start=5), speed=spaces.Box(-1, 1, (2,))), spaces.Box(-1, 1, (2,))),
    ("Words", spaces.Dict(text=spaces.Text(5)), _TWO),
    ("Buttons", _TWO, spaces.MultiBinary(3)),
    ("Unbounded", _TWO, spaces.Box(-np.inf, np.inf, (1,))),
):
    gymnasium.register(
        f"{_name}-v0",
        AnySpaces,
        max_episode_steps=6,
        kwargs={"observation_space": _observations, "action_space": _actions},
    )
