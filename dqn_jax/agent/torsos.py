"""Torsos: a batch of stacked observations → float32 features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp

from dqn_jax.agent.kernels import STOCK, Kernels
from dqn_jax.structs import Array


class Architecture(NamedTuple):
    convolutions: tuple[tuple[int, int, int], ...]  # features, size, stride
    dense: tuple[int, ...]
    bias: bool = True
    init: Callable[..., Array] = nn.initializers.lecun_normal()
    split_streams: bool = False  # a dueling head gives each stream half of the features


NATURE = Architecture(((32, 8, 4), (64, 4, 2), (64, 3, 1)), (512,))
NIPS = Architecture(((16, 8, 4), (32, 4, 2)), (256,))
# Its last layer, a 7 × 7 convolution of a 7 × 7 map, is a dense layer.
CLASSIC = Architecture(NATURE.convolutions, (1024,), bias=False, init=nn.initializers.he_normal(), split_streams=True)


class Torso(nn.Module):
    """Convolutions, if any, then dense layers, each followed by an optional LayerNorm and a ReLU."""

    architecture: Architecture
    padding: str = "VALID"
    layer_norm: bool = False
    dtype: Any = jnp.float32
    kernels: Kernels = STOCK

    @nn.compact
    def __call__(self, observations: Array) -> Array:
        layers, x = self.architecture, observations
        # Bytes are scaled to 0..1 through the first layer's weights, which spares a pass over the pixels.
        scale = 1 / 255 if observations.dtype == jnp.uint8 else 1
        if layers.convolutions:
            x = jnp.stack(jnp.unstack(x, axis=1), axis=-1)  # a transpose would be undone by XLA's choice of layout
        for i, (features, size, stride) in enumerate(layers.convolutions):
            kernel = self.param(f"conv{i}_kernel", layers.init, (size, size, x.shape[-1], features)) * scale
            x = self.kernels.convolve(x, kernel.astype(self.dtype), stride, self.padding)
            x, scale = self._activate(f"conv{i}", x), 1
        x = x.reshape(len(x), -1).astype(self.dtype) * scale
        for i, features in enumerate(layers.dense):
            # [outputs, inputs], which a CPU multiplies by in half the time.
            weight = self.param(f"dense{i}_weight", lambda *args: layers.init(*args).T, (x.shape[-1], features))
            x = self._activate(f"dense{i}", self.kernels.multiply(x, weight.astype(self.dtype)))
        return x.astype(jnp.float32)

    @nn.nowrap
    def _activate(self, layer: str, x: Array) -> Array:
        def vector(name: str, init: Callable[..., Array]) -> Array:
            return self.param(f"{layer}_{name}", init, x.shape[-1]).astype(x.dtype)

        if self.architecture.bias:
            x += vector("bias", nn.initializers.zeros)
        if self.layer_norm:
            x = self.kernels.standardize(x)
            x = x * vector("norm_scale", nn.initializers.ones) + vector("norm_offset", nn.initializers.zeros)
        return nn.relu(x).astype(self.dtype)
