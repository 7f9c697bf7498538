"""Torsos: a batch of stacked observations → float32 features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp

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


class Linear(nn.Module):
    """A dense layer whose `weight` is [outputs, inputs]. The CPU multiplies by that layout in half the time."""

    features: int
    use_bias: bool
    kernel_init: Callable[..., Array]
    dtype: Any
    multiply: Callable[..., Array] | None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        weight = self.param("weight", lambda key: self.kernel_init(key, (x.shape[-1], self.features)).T)
        y = (self.multiply or jnp.inner)(x, weight.astype(self.dtype))
        return y + self.param("bias", nn.initializers.zeros, self.features).astype(self.dtype) if self.use_bias else y


class Torso(nn.Module):
    """Convolutions, if any, then dense layers, each followed by an optional LayerNorm and a ReLU."""

    architecture: Architecture
    padding: str = "VALID"
    layer_norm: bool = False
    dtype: Any = jnp.float32
    convolve: Callable[..., Array] | None = None
    multiply: Callable[..., Array] | None = None

    @nn.compact
    def __call__(self, observations: Array) -> Array:
        layers = self.architecture
        shared: dict[str, Any] = {"use_bias": layers.bias, "kernel_init": layers.init, "dtype": self.dtype}
        x = observations
        if layers.convolutions:
            x = jnp.stack(jnp.unstack(x, axis=1), axis=-1)  # a transpose would be undone by XLA's choice of layout
        x = x.astype(self.dtype) / (255 if observations.dtype == jnp.uint8 else 1)
        for features, size, stride in layers.convolutions:
            conv = nn.Conv(features, (size, size), stride, self.padding, conv_general_dilated=self.convolve, **shared)
            x = self._activate(conv(x))
        x = x.reshape(len(x), -1)
        for features in layers.dense:
            x = self._activate(Linear(features, multiply=self.multiply, **shared)(x))
        return x.astype(jnp.float32)

    @nn.nowrap
    def _activate(self, x: Array) -> Array:
        return nn.relu(nn.LayerNorm(dtype=self.dtype)(x) if self.layer_norm else x)
