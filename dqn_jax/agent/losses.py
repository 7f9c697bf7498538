"""Losses, each written for one transition. The update maps them over the batch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from dqn_jax.structs import Array, Transition, Tree


class Estimates(NamedTuple):
    """The head's outputs before (tm1) and after (t) a transition. Only `online_tm1` carries gradient."""

    online_tm1: Tree
    online_t: Tree
    target_tm1: Tree
    target_t: Tree


type Loss = Callable[[Estimates, Transition], tuple[Array, Array]]  # the loss, and the error that sets the priority
type NextValue = Callable[[Any, Estimates], Array]


def plain_value(head: Any, estimates: Estimates) -> Array:
    """max_a Q_target(s', a)."""
    return head.value(estimates.target_t, head.greedy(estimates.target_t))


def double_value(head: Any, estimates: Estimates) -> Array:
    """Q_target(s', argmax_a Q_online(s', a))."""
    return head.value(estimates.target_t, head.greedy(estimates.online_t))


def td_loss(head: Any, next_value: NextValue, penalty: Callable[[Array], Array], advantage_learning: float) -> Loss:
    """penalty(y − Q(s, a)) with y = r + discount × next_value − advantage_learning × (max Q(s, ·) − Q(s, a))."""

    def loss(estimates: Estimates, transition: Transition) -> tuple[Array, Array]:
        q_tm1 = head.value(estimates.online_tm1, transition.a_tm1)
        gap = head.value(estimates.online_tm1, head.greedy(estimates.online_tm1)) - q_tm1
        target = transition.r_t + transition.discount_t * next_value(head, estimates) - advantage_learning * gap
        error = jax.lax.stop_gradient(target) - q_tm1
        return penalty(error), error

    return loss
