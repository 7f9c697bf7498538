"""Targets: what one transition says the return should be. Each works with every head that has what it reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dqn_jax.structs import Array, Transition, Tree

_LOWEST_LOG_POLICY = -1  # Munchausen's l0


class Estimates(NamedTuple):
    """The head's outputs before (tm1) and after (t) a transition. Only `online_tm1` carries gradient."""

    online_tm1: Tree
    online_t: Tree
    target_tm1: Tree
    target_t: Tree


class Backup(NamedTuple):
    """The return is reward + discount × future, where `future` is a head's prediction."""

    reward: Array
    discount: Array
    future: Array


type Target = Callable[[Any, Estimates, Transition], Backup]  # the first argument is the head
type Chooser = Callable[[Estimates], Tree]  # the outputs by which the next action is chosen


def plain(estimates: Estimates) -> Tree:
    return estimates.target_t


def double(estimates: Estimates) -> Tree:
    return estimates.online_t


def greedy(chooser: Chooser) -> Target:
    """r + discount × Q_target(s', argmax Q_chooser(s', ·))."""

    def target(head: Any, estimates: Estimates, transition: Transition) -> Backup:
        future = head.prediction(estimates.target_t, head.greedy(chooser(estimates)))
        return Backup(transition.r_t, transition.discount_t, future)

    return target


def munchausen(chooser: Chooser, alpha: float, tau: float) -> Target:
    """r + alpha × max(tau ln π(a|s), −1) + discount × Σ π(a'|s') (Q_target(s', a') − tau ln π(a'|s')).

    π is softmax(Q / tau): of the target network at s, and of the chooser at s'.
    """

    def target(head: Any, estimates: Estimates, transition: Transition) -> Backup:
        log_tm1, log_t = (
            jax.nn.log_softmax(head.q_values(outputs) / tau) for outputs in (estimates.target_tm1, chooser(estimates))
        )
        bonus = alpha * jnp.maximum(tau * log_tm1[transition.a_tm1], _LOWEST_LOG_POLICY)
        entropy = -jnp.sum(jnp.exp(log_t) * log_t)
        reward = transition.r_t + bonus + transition.discount_t * tau * entropy
        return Backup(reward, transition.discount_t, head.mixture(estimates.target_t, jnp.exp(log_t)))

    return target


def with_advantage_learning(inner: Target, alpha: float) -> Target:
    """Lowers the return by alpha × (max Q(s, ·) − Q(s, a)), by the online network."""

    def target(head: Any, estimates: Estimates, transition: Transition) -> Backup:
        outputs, backup = estimates.online_tm1, inner(head, estimates, transition)
        gap = head.value(outputs, head.greedy(outputs)) - head.value(outputs, transition.a_tm1)
        return backup._replace(reward=backup.reward - alpha * gap)

    return target
