import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from dqn_jax import Config, build
from dqn_jax.agent import exploration, heads, kernels
from dqn_jax.agent.network import read_sequences
from dqn_jax.structs import Sequences, Spec

ATARI = Spec((1, 84, 84), "uint8", 4)
PIXELS = np.random.default_rng(0).integers(256, size=(2, 4, 84, 84), dtype=np.uint8)


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ({"network": "nature", "dueling": False}, 1_686_180),
        ({"network": "nature", "dueling": False, "padding": "same"}, 4_045_476),
        ({"network": "nips", "dueling": False}, 677_172),
        ({"network": "classic", "dueling": True}, 8192 + 32_768 + 36_864 + 3136 * 1024 + 513 + 513 * 4),
    ],
)
def test_architectures_have_their_published_sizes(flags, count):
    shapes = jax.eval_shape(build.network(Config(**flags), ATARI, "cpu").init, jax.random.PRNGKey(0), PIXELS, ())
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == count


@pytest.mark.parametrize(("platform", "tolerance"), [("cpu", 1e-4), ("gpu", 0.1)])
def test_a_network_equals_numpy(platform, tolerance):
    """On a GPU the torso computes in bfloat16."""
    network = build.network(Config(network="nips", dueling=True, layer_norm=True), ATARI, platform)
    random = np.random.default_rng(1)
    shapes = jax.eval_shape(network.init, jax.random.PRNGKey(0), PIXELS, ())["params"]
    params = jax.tree.map(lambda leaf: random.normal(0, 0.2, leaf.shape).astype(leaf.dtype), shapes)
    torso, x = params["torso"], PIXELS.transpose(0, 2, 3, 1) / 255

    def activate(name, x):
        x = x + torso[f"{name}_bias"]
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return np.maximum(0, x * torso[f"{name}_norm_scale"] + torso[f"{name}_norm_offset"])

    for name, size, stride in (("conv0", 8, 4), ("conv1", 4, 2)):
        views = sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]
        x = activate(name, np.einsum("bhwcij,ijco->bhwo", views, torso[f"{name}_kernel"]))
    x = activate("dense0", x.reshape(2, -1) @ torso["dense0_weight"].T)
    value, advantage = (
        x @ params["head"][name]["kernel"] + params["head"][name]["bias"] for name in ("value", "advantage")
    )
    q, _ = jax.jit(network.forward)(params, PIXELS, ())
    assert q.dtype == np.float32 and all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(params))
    np.testing.assert_allclose(q, value + advantage - advantage.mean(1, keepdims=True), atol=tolerance)


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
@pytest.mark.parametrize(
    ("side", "channels", "size", "stride"), [(23, 3, 8, 4), (20, 16, 8, 4), (11, 32, 4, 2), (6, 16, 3, 1)]
)
def test_the_cpu_convolution_and_its_gradients_equal_xlas(side, channels, size, stride, padding):
    random = np.random.default_rng(side)
    x, kernel = random.normal(size=(6, side, side + 2, channels)), random.normal(0, 0.1, (size, size, channels, 5))
    results = [
        jax.jit(jax.value_and_grad(lambda *xs, f=each.convolve: jnp.sin(f(*xs, stride, padding)).sum(), (0, 1)))(
            x, kernel
        )
        for each in (kernels.CPU, kernels.STOCK)
    ]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), *results)


def test_naf_is_the_quadratic_form_and_peaks_within_the_bounds():
    head, random = heads.NafHead((-1.0, 0.0), (1.0, 5.0)), np.random.default_rng(0)
    features, actions = random.normal(0, 20, (50, 3)), random.normal(size=(50, 2))
    outputs = jax.device_get(head.apply(head.init(jax.random.PRNGKey(0), features), features))
    expected = [v - 0.5 * (a - mu) @ low @ low.T @ (a - mu) for v, mu, low, a in zip(*outputs, actions, strict=True)]
    np.testing.assert_allclose(head.value(outputs, actions), expected, rtol=1e-4, atol=1e-4)
    assert ((outputs.mu >= [-1, 0]) & (outputs.mu <= [1, 5])).all()
    assert (np.triu(outputs.lower, 1) == 0).all() and (np.diagonal(outputs.lower, 0, 1, 2) > 0).all()


@pytest.mark.parametrize("core", ["gru", "lstm"])
def test_an_unroll_equals_acting_step_by_step(core):
    network = build.network(Config(network="mlp", core=core, core_size=5), Spec((3,), "float32", 2), "cpu")
    observations = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    start = memory = jax.tree.map(lambda x: x + 0.3, network.initial_memory(2))
    params, steps = jax.jit(network.init)(jax.random.PRNGKey(0), observations[:, 0], memory)["params"], []
    for t in range(4):
        q, memory = jax.jit(network.forward)(params, observations[:, t], memory)
        steps.append(q)
    before, after = read_sequences(network, params, Sequences(observations, start, np.array([[2, 3], [2, 3]])))
    np.testing.assert_allclose(np.concatenate([before, after], 1), np.stack(steps, 1), atol=1e-5)


def test_epsilon_follows_its_points_and_sets_the_share_of_random_actions():
    explorer = build.explorer(Config(epsilon="50000:1,1050000:0.1,30000000:0.01"), ATARI)
    steps = [0, 50_000, 550_000, 1_050_000, 15_525_000, 30_000_000, 2_000_000_000]
    np.testing.assert_allclose(
        [explorer.epsilon(step) for step in steps], [1, 1, 0.55, 0.1, 0.055, 0.01, 0.01], rtol=1e-5
    )
    actions, _ = explorer.act((), jnp.zeros(40_000, int), None, 550_000, jax.random.PRNGKey(0))
    np.testing.assert_allclose(np.bincount(actions) / 40_000, [0.45 + 0.55 / 4, *[0.55 / 4] * 3], atol=0.01)


def test_ornstein_uhlenbeck_noise_reverts_restarts_and_is_clipped():
    explorer = exploration.ornstein_uhlenbeck([-2], [2], sigma=0.2, theta=0.15)
    first = np.arange(40_000) % 2 == 0
    actions, noise = explorer.act(explorer.init(40_000) + 1, jnp.ones((40_000, 1)), first, 0, jax.random.PRNGKey(0))
    np.testing.assert_allclose(
        [noise[first].mean(), noise[~first].mean(), noise[first].std()], [0, 0.85, 0.8], atol=0.02
    )
    np.testing.assert_allclose(actions, np.clip(1 + noise, -2, 2))
