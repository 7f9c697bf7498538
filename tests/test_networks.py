import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.lib.stride_tricks import sliding_window_view

from dqn_jax import Config, build
from dqn_jax.agent import exploration, heads, kernels, noise
from dqn_jax.agent.network import read_sequences
from dqn_jax.structs import Sequences, Spec, named_leaves

ATARI = Spec((1, 84, 84), "uint8", 4)
PIXELS = np.random.default_rng(0).integers(256, size=(2, 4, 84, 84), dtype=np.uint8)


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ({"network": "nature", "dueling": False}, 1_686_180),
        ({"network": "nature", "dueling": False, "padding": "same"}, 4_045_476),
        ({"network": "nips", "dueling": False}, 677_172),
        ({"network": "impala", "dueling": False}, 97_744 + (11 * 11 * 32 + 1) * 256 + 257 * 4),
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
    np.testing.assert_allclose(q[..., 0], value + advantage - advantage.mean(1, keepdims=True), atol=tolerance)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_the_impala_torso_equals_numpy(platform):
    config, pixels = Config(network="impala", width=2, compute_dtype="float32"), PIXELS[:, :, :15, :15]
    torso, random = build.torso(config, platform), np.random.default_rng(0)
    shapes = jax.eval_shape(torso.init, jax.random.PRNGKey(0), pixels)["params"]
    params = {name: random.normal(0, 0.05, leaf.shape).astype(leaf.dtype) for name, leaf in shapes.items()}

    def views(x, pad, fill):
        return sliding_window_view(np.pad(x, ((0, 0), pad, pad, (0, 0)), constant_values=fill), (3, 3), axis=(1, 2))

    def convolve(name, x):
        return np.einsum("bhwcij,ijco->bhwo", views(x, (1, 1), 0), params[f"{name}_kernel"]) + params[f"{name}_bias"]

    x = pixels.transpose(0, 2, 3, 1) / 255
    for stage in ("conv0", "conv1", "conv2"):
        x = views(convolve(stage, x), (x.shape[1] % 2, 1), -np.inf)[:, ::2, ::2].max(axis=(4, 5))
        for block in (f"{stage}_block0", f"{stage}_block1"):
            x = x + convolve(f"{block}b", convolve(f"{block}a", x.clip(0)).clip(0))
    assert x.shape == (2, 2, 2, 64)
    expected = (x.clip(0).reshape(2, -1) @ params["dense0_weight"].T + params["dense0_bias"]).clip(0)
    np.testing.assert_allclose(jax.jit(torso.apply)({"params": params}, pixels), expected, atol=1e-4)


def test_motion_gain_equals_showing_the_changes_between_colour_frames():
    plain, moving = (build.torso(Config(network="nips", frame_stack=3, motion_gain=gain), "cpu") for gain in (0, 5))
    old, middle, new = frames = np.random.default_rng(0).random((3, 2, 3, 20, 20), np.float32)
    changes = np.concatenate([5 * (middle - old), 5 * (new - middle), new], axis=1)
    expected, params = jax.jit(plain.init_with_output)(jax.random.PRNGKey(0), changes)
    np.testing.assert_allclose(jax.jit(moving.apply)(params, np.concatenate(frames, axis=1)), expected, atol=1e-4)


def test_noise_is_factorised_gaussian_on_the_dense_layers_alone():
    network = build.network(Config(network="nips", dueling=True, noisy=0.5), ATARI, "cpu")
    params = jax.jit(network.initial_params)(jax.random.PRNGKey(0), PIXELS[:, :, :36, :36])
    assert sorted(named_leaves(params["noise"])) == [
        *("head/advantage/bias", "head/advantage/kernel", "head/value/bias", "head/value/kernel"),
        *("torso/dense0_bias", "torso/dense0_weight"),
    ]
    draws = jax.jit(jax.vmap(noise.perturbed, (None, 0)))(params, jax.random.split(jax.random.PRNGKey(1), 100))
    change = named_leaves(jax.tree.map(lambda drawn, mean: np.float64(drawn) - mean, draws, params))
    assert not change["torso/conv0_kernel"].any()
    for weight, bias in (
        (change["torso/dense0_weight"], change["torso/dense0_bias"]),
        (change["head/advantage/kernel"].swapaxes(1, 2), change["head/advantage/bias"]),
    ):
        sigma = 0.5 / np.sqrt(weight.shape[2])
        outputs = bias / sigma
        inputs = np.einsum("do,doi->di", outputs, weight / sigma) / (outputs**2).sum(1, keepdims=True)
        np.testing.assert_allclose(weight, sigma * outputs[:, :, None] * inputs[:, None], atol=1e-6)
        for factors in (inputs, outputs):
            assert scipy.stats.kstest((factors * abs(factors)).ravel(), "norm").pvalue > 0.001


LAYERS = [(23, 3, 8, 4), (20, 16, 8, 4), (11, 32, 4, 2), (6, 16, 3, 1)]  # side, channels, size, stride


@pytest.mark.parametrize(
    ("spread", "layer", "padding"),
    [
        *((False, layer, padding) for layer in LAYERS for padding in ("VALID", "SAME")),
        # One of each of Winograd's blocks, each with a part left over.
        *((True, (23, 3, 8, 4), "SAME"), (True, (11, 32, 4, 2), "VALID"), (True, (5, 32, 3, 1), "SAME")),
    ],
)
def test_the_cpu_convolution_and_its_gradients_equal_xlas(spread, layer, padding):
    ours = kernels.spread_over(jax.sharding.Mesh(jax.devices(), "cores")) if spread else kernels.CPU
    side, channels, size, stride = layer
    random = np.random.default_rng(side)
    x, kernel = random.normal(size=(6, side, side + 2, channels)), random.normal(0, 0.1, (size, size, channels, 5))
    results = [
        jax.jit(jax.value_and_grad(lambda *xs, f=each.convolve: jnp.sin(f(*xs, stride, padding)).sum(), (0, 1)))(
            x, kernel
        )
        for each in (ours, kernels.STOCK)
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
    actions, drift = explorer.act(explorer.init(40_000) + 1, jnp.ones((40_000, 1)), first, 0, jax.random.PRNGKey(0))
    np.testing.assert_allclose(
        [drift[first].mean(), drift[~first].mean(), drift[first].std()], [0, 0.85, 0.8], atol=0.02
    )
    np.testing.assert_allclose(actions, np.clip(1 + drift, -2, 2))
