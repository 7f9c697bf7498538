"""A reward of your own: keep the ball in play in Pong, and care nothing for who wins.

python -m dqn_jax.main --flagfile=breakout.flags --env=Pong \\
    --reward_fn=pong_rally.py:rally --workdir=runs/rally
"""

import jax.numpy as jnp

BALL_Y = 54  # this byte of Pong's RAM is 0 while no ball is in play


def rally(step):
    """A little for each step of a rally, and a loss when it ends, whichever side scores."""
    in_play = step.ram[:, BALL_Y] > 0
    return jnp.where(step.reward != 0, -1.0, 0.02 * in_play)
