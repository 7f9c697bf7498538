"""A game of your own, in one file: walk to the coin before time runs out.

On the hard level a random walk rarely finds the coin, so there is little to learn from. The easy level's
weights already know the way:

python -m dqn_jax.main --flagfile=coin.flags --workdir=runs/easy
python -m dqn_jax.main --flagfile=coin.flags --workdir=runs/hard \\
    --env=coin_game.py:CoinHard-v0 --init_from=runs/easy/seed_0 --epsilon=0.1
"""

import gymnasium
import numpy as np

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
RADIUS = 30  # of the field that is drawn


class CoinGame(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))  # a compass that points at the coin
    action_space = gymnasium.spaces.Discrete(len(MOVES))

    def __init__(self, distance, render_mode=None):
        self.distance, self.render_mode = distance, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rows = self.np_random.integers(self.distance + 1)
        self.position = np.array([rows, self.distance - rows]) * self.np_random.choice([-1, 1], 2)  # the coin is at 0
        return self.compass(), {}

    def step(self, action):
        self.position = self.position + MOVES[action]
        found = not self.position.any()
        return self.compass(), float(found), found, False, {}

    def compass(self):
        return -np.sign(self.position).astype(np.float32)

    def render(self):
        screen = np.zeros((2 * RADIUS + 1, 2 * RADIUS + 1, 3), np.uint8)
        screen[RADIUS, RADIUS] = (255, 200, 0)
        screen[tuple(np.clip(self.position + RADIUS, 0, 2 * RADIUS))] = (80, 160, 255)
        return screen


gymnasium.register("CoinEasy-v0", CoinGame, max_episode_steps=20, kwargs={"distance": 3})
gymnasium.register("CoinHard-v0", CoinGame, max_episode_steps=50, kwargs={"distance": 30})
