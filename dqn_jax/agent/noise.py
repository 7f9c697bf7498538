"""Noisy layers, as a function of the weights: every dense layer of the torso and the head gets W + σ ⊙ ε.

The learned σ are kept in params["noise"]. The network itself reads only the means, so it evaluates without noise.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from dqn_jax.structs import Array, Tree


def with_scales(params: Tree, sigma: float) -> Tree:
    """Adds σ = sigma / √inputs for each weight and bias."""
    flat = flatten_dict(params, sep="/")
    scales = {
        name: jnp.full_like(flat[name], sigma / flat[weight].shape[input_axis] ** 0.5)
        for weight, bias, input_axis in _dense_layers(flat)
        for name in (weight, bias)
        if name in flat and sigma
    }
    return params | unflatten_dict({f"noise/{name}": scale for name, scale in scales.items()}, sep="/")


def perturbed(params: Tree, key: Array) -> Tree:
    """One draw of factorised noise: ε_ij = f(ε_i) f(ε_j), with f(x) = sign(x) √|x|. Without scales, `params`."""
    flat, scales = (flatten_dict(tree, sep="/") for tree in (params, params.get("noise", {})))
    for number, (weight, bias, input_axis) in enumerate(_dense_layers(scales)):
        rows, columns = scales[weight].shape
        normal = jax.random.normal(jax.random.fold_in(key, number), (rows + columns,))
        factors = jnp.split(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), [rows])
        flat[weight] = flat[weight] + scales[weight] * jnp.outer(factors[0], factors[1])
        if bias in scales:
            flat[bias] = flat[bias] + scales[bias] * factors[1 - input_axis]
    return unflatten_dict(flat, sep="/")


def _dense_layers(flat: dict[str, Array]) -> Iterator[tuple[str, str, int]]:
    """The names of each layer's weight and bias, and the weight's input axis."""
    for name in sorted(flat):
        if name.startswith("torso/") and name.endswith("_weight"):
            yield name, name.removesuffix("weight") + "bias", 1
        elif name.startswith("head/") and name.endswith("/kernel"):
            yield name, name.removesuffix("kernel") + "bias", 0
