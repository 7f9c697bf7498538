"""Targets and distributional losses against their papers' formulas, written as float64 loops."""

import math

import jax
import numpy as np
import pytest
from scipy.special import softmax

from dqn_jax import Config, build
from dqn_jax.agent.targets import Estimates
from dqn_jax.structs import Spec, Transition

ACTIONS, ATOMS, ALPHA, TAU = 3, 7, 0.9, 0.3
SUPPORT = np.linspace(-2, 4, ATOMS)


def q_of(head, outputs):
    return softmax(outputs, axis=1) @ SUPPORT if head == "c51" else outputs.mean(1)


def soft_backup(head, estimates, action, reward, discount, double, munchausen):
    """The reward with its bonus, the next policy, and each next action's entropy term."""
    q_t = q_of(head, estimates.online_t if double else estimates.target_t)
    if not munchausen:
        return reward, np.eye(ACTIONS)[q_t.argmax()], np.zeros(ACTIONS)
    bonus = ALPHA * np.clip(TAU * np.log(softmax(q_of(head, estimates.target_tm1) / TAU)[action]), -1, 0)
    return reward + bonus, softmax(q_t / TAU), -TAU * np.log(softmax(q_t / TAU))


def huber(x):
    return x**2 / 2 if abs(x) < 1 else abs(x) - 0.5


def expected_loss(head, estimates, action, reward, discount, **flags):
    reward, policy, entropy = soft_backup(head, estimates, action, reward, discount, **flags)
    predicted = estimates.online_tm1[action]
    if head == "c51":  # Algorithm 1 of Bellemare et al. 2017
        mass = np.zeros(ATOMS)
        for atom, p in zip(SUPPORT, policy @ softmax(estimates.target_t, axis=1), strict=True):
            place = np.clip(reward + discount * (atom + policy @ entropy), -2, 4) + 2
            mass[math.floor(place)] += p * (1 - place % 1)
            mass[math.ceil(place)] += p * (place % 1)
        return sum(m * np.log(m / p) for m, p in zip(mass, softmax(predicted), strict=True) if m)
    returns = [reward + discount * policy @ (column + entropy) for column in estimates.target_t.T]
    if head == "q":
        return huber(returns[0] - predicted[0])
    return sum(
        abs((2 * i + 1) / (2 * ATOMS) - (y < theta)) * huber(y - theta) / ATOMS
        for i, theta in enumerate(predicted)
        for y in returns
    )


@pytest.mark.parametrize("munchausen", [0, ALPHA])
@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("head", ["q", "c51", "quantile"])
def test_the_loss_equals_its_formula(head, double, munchausen):
    flags = {"double": double, "munchausen": munchausen}
    config = Config(network="mlp", head=head, atoms=ATOMS, min_return=-2, max_return=4, munchausen_tau=TAU, **flags)
    module, loss = build.network(config, Spec((1,), "float32", ACTIONS), "cpu").head, build.loss(config)
    random, cases = np.random.default_rng(0), 60
    estimates = Estimates(*random.normal(0, 2, (4, cases, ACTIONS, module.atoms)))
    # Whole rewards with a discount of 0 or 1 land exactly on atoms, and large ones beyond the support.
    rewards = np.where(np.arange(cases) % 2, random.normal(0, 3, cases), random.integers(-3, 6, cases))
    transitions = Transition(random.integers(ACTIONS, size=cases), rewards, random.choice([0, 0.9, 1], cases))

    with_gradient = jax.value_and_grad(lambda *inputs: loss(module, *inputs)[0])
    losses, gradients = jax.jit(jax.vmap(with_gradient))(estimates, transitions)
    expected = [
        expected_loss(head, Estimates(*(x[i] for x in estimates)), *(x[i] for x in transitions), **flags)
        for i in range(cases)
    ]
    np.testing.assert_allclose(losses, expected, rtol=1e-4, atol=1e-5)
    assert np.isfinite(gradients.online_tm1).all() and not np.any(gradients[1:])
    np.testing.assert_array_equal(gradients.online_tm1.any(axis=2), np.eye(ACTIONS)[transitions.a_tm1])
