"""The update against float64 NumPy."""

import jax
import numpy as np
import optax
import pytest
from helpers import assert_same

from dqn_jax import Config, build
from dqn_jax.structs import Batch, Pairs, Spec, Transition

SPEC = Spec((3,), "float32", 4)
KEY = jax.random.PRNGKey(0)


def learner_of(**flags):
    return build.parts(Config(network="mlp", hidden_sizes=5, **flags), SPEC, "cpu").learner


def random_params(learner, seed):
    random = np.random.default_rng(seed)
    shapes = jax.eval_shape(learner.network.init, jax.random.PRNGKey(0), np.zeros((1, 3)), ())["params"]
    return jax.tree.map(lambda leaf: random.normal(size=leaf.shape), shapes)


def q_of(params, x):
    hidden = np.maximum(0, x @ params["torso"]["dense0_weight"].T + params["torso"]["dense0_bias"])
    out = {name: hidden @ layer["kernel"] + layer["bias"] for name, layer in params["head"].items()}
    return out["q"] if "q" in out else out["value"] + out["advantage"] - out["advantage"].mean(1, keepdims=True)


@pytest.mark.parametrize(
    ("double", "dueling", "loss", "gap"),
    [(True, True, "huber", 0), (False, False, "huber", 0), (True, False, "squared", 0), (False, True, "squared", 0.5)],
)
def test_loss_and_gradient_equal_numpys(double, dueling, loss, gap):
    learner = learner_of(double=double, dueling=dueling, loss=loss, advantage_learning=gap)
    online, target, random, rows = (
        random_params(learner, 1),
        random_params(learner, 2),
        np.random.default_rng(3),
        np.arange(32),
    )
    o_tm1, o_t = random.normal(size=(2, 32, 3))
    a, r, discount, weights = (
        random.integers(4, size=32),
        random.normal(size=32),
        0.9 * (rows % 3 > 0),
        random.random(32),
    )

    picks = q_of(online if double else target, o_t).argmax(1)
    assert (q_of(online, o_t).argmax(1) != q_of(target, o_t).argmax(1)).any()
    q_tm1 = q_of(online, o_tm1)
    y = r + discount * q_of(target, o_t)[rows, picks] - gap * (q_tm1.max(1) - q_tm1[rows, a])

    def expected(params):
        error = np.abs(y - q_of(params, o_tm1)[rows, a])
        return np.mean(weights * (error**2 if loss == "squared" else np.where(error < 1, error**2 / 2, error - 0.5)))

    def slope(leaf):
        slopes = np.zeros_like(leaf)
        for index in np.ndindex(leaf.shape):
            leaf[index] += 1e-7
            slopes[index] = (expected(online) - base) / 1e-7
            leaf[index] -= 1e-7
        return slopes

    base = expected(online)
    batch = Batch(Pairs(o_tm1, o_t), Transition(a[:, None], r[:, None], discount[:, None]), np.ones((32, 1), bool))
    differentiate = jax.jit(jax.value_and_grad(learner.batch_loss, (0, 1), has_aux=True))
    (value, (errors, _)), (gradient, target_gradient) = differentiate(online, target, batch, weights, KEY)
    np.testing.assert_allclose(value, base, rtol=1e-5)
    np.testing.assert_allclose(errors, np.abs(y - q_tm1[rows, a]), atol=1e-4)
    jax.tree.map(lambda got, leaf: np.testing.assert_allclose(got, slope(leaf), atol=1e-4), gradient, online)
    assert not any(leaf.any() for leaf in jax.tree.leaves(target_gradient))


def test_the_target_moves_once_per_period():
    hard, soft = learner_of(target_period=10), learner_of(target_period=10, target_tau=0.25)
    online, target = (jax.tree.map(np.float32, random_params(hard, seed)) for seed in (1, 2))
    state = hard.init(online)._replace(target_params=target)
    assert_same(jax.device_get(hard.move_target(state, 10, 19).target_params), target)
    assert_same(jax.device_get(hard.move_target(state, 19, 20).target_params), online)
    moved = soft.move_target(state, 9, 31).target_params
    jax.tree.map(lambda m, o, t: np.testing.assert_allclose(m, o + 0.75**3 * (t - o), atol=1e-6), moved, online, target)


def test_rmsprop_is_centred_and_follows_clipping_and_decay():
    flags = {
        "learning_rate": 0.1,
        "final_learning_rate": 0.02,
        "anneal_steps": 40,
        "warmup_steps": 10,
        "steps_per_update": 10,
    }
    optimizer = build.optimizer(Config(optimizer="rmsprop", optimizer_eps=0.01, max_grad_norm=2, **flags))
    params = expected = np.zeros(3, np.float32)
    state, mean, square = optimizer.init(params), 0, 0
    for rate, gradient in zip(
        [0.08, 0.06, 0.04, 0.02, 0.02], np.random.default_rng(0).normal(0, 2, (5, 3)), strict=True
    ):
        change, state = optimizer.update(gradient.astype(np.float32), state)
        params = optax.apply_updates(params, change)
        gradient = gradient * min(1, 2 / np.linalg.norm(gradient))
        mean, square = 0.95 * mean + 0.05 * gradient, 0.95 * square + 0.05 * gradient**2
        expected = expected - rate * gradient / np.sqrt(square - mean**2 + 0.01)
    np.testing.assert_allclose(params, expected, rtol=1e-4)
