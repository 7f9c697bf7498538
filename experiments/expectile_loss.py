"""A loss of your own: an optimistic double DQN, which weighs good surprises more than bad ones.

python -m dqn_jax.main --flagfile=cartpole.flags --loss_fn=expectile_loss.py:expectile
"""

import jax
import jax.numpy as jnp


def expectile(head, estimates, transition, optimism=0.6):
    q_t = head.value(estimates.target_t, head.greedy(estimates.online_t))
    target = transition.r_t + transition.discount_t * q_t
    error = jax.lax.stop_gradient(target) - head.value(estimates.online_tm1, transition.a_tm1)
    return jnp.where(error > 0, optimism, 1 - optimism) * error**2, error
