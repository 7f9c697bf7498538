"""Torsos: a batch of stacked observations → float32 features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from dqn_jax.agent.kernels import STOCK, Kernels
from dqn_jax.structs import Array


class Architecture(NamedTuple):
    convolutions: tuple[tuple[int, int, int], ...]  # features, size, stride
    dense: tuple[int, ...]
    bias: bool = True
    init: Callable[..., Array] = nn.initializers.lecun_normal()
    split_streams: bool = False  # a dueling head gives each stream half of the features

    def widened(self, factor: int) -> "Architecture":
        convolutions = tuple((factor * features, size, stride) for features, size, stride in self.convolutions)
        return self._replace(convolutions=convolutions, dense=tuple(factor * features for features in self.dense))


NATURE = Architecture(((32, 8, 4), (64, 4, 2), (64, 3, 1)), (512,))
NIPS = Architecture(((16, 8, 4), (32, 4, 2)), (256,))
# Its last layer, a 7 × 7 convolution of a 7 × 7 map, is a dense layer.
CLASSIC = Architecture(NATURE.convolutions, (1024,), bias=False, init=nn.initializers.he_normal(), split_streams=True)
IMPALA = Architecture(((16, 3, 1), (32, 3, 1), (32, 3, 1)), (256,))


class Motion(NamedTuple):
    """Shows the first convolution gain × the change from each frame to the next, and then the newest frame."""

    gain: float
    frames: int

    def fold_into(self, kernel: Array) -> Array:
        """The kernel that has that effect on the plain stack, which spares a pass over the pixels."""
        mixing = self.gain * (np.eye(self.frames, k=1) - np.eye(self.frames))
        mixing[-1, -1] = 1
        by_frame = kernel.reshape(*kernel.shape[:2], self.frames, 1, -1)
        return jnp.sum(by_frame * mixing[:, :, None], axis=2).reshape(kernel.shape)


class Torso(nn.Module):
    """Convolutions, if any, then dense layers, each followed by an optional LayerNorm and a ReLU."""

    architecture: Architecture
    padding: str = "VALID"
    layer_norm: bool = False
    dtype: Any = jnp.float32
    kernels: Kernels = STOCK
    motion: Motion | None = None

    @nn.compact
    def __call__(self, observations: Array) -> Array:
        layers = self.architecture
        if layers.convolutions:  # channels last; XLA's choice of layout would undo a transpose
            x = self._feature_maps(jnp.stack(jnp.unstack(observations, axis=1), axis=-1))
        else:
            x = observations.astype(self.dtype) * _scale(observations)
        x = x.reshape(len(x), -1)
        for i, features in enumerate(layers.dense):
            # [outputs, inputs], which a CPU multiplies by in half the time.
            weight = self.param(f"dense{i}_weight", lambda *args: layers.init(*args).T, (x.shape[-1], features))
            x = self._biased(f"dense{i}", self.kernels.multiply(x, weight.astype(self.dtype)))
            x = self._activate(f"dense{i}", x)
        return x.astype(jnp.float32)

    @nn.nowrap
    def _feature_maps(self, x: Array) -> Array:
        for i, shape in enumerate(self.architecture.convolutions):
            x = self._activate(f"conv{i}", self._convolve(f"conv{i}", x, *shape))
        return x

    @nn.nowrap
    def _convolve(self, layer: str, x: Array, features: int, size: int, stride: int) -> Array:
        kernel = self.param(f"{layer}_kernel", self.architecture.init, (size, size, x.shape[-1], features))
        kernel *= _scale(x)  # on the weights, which spares a pass over the pixels
        if self.motion and layer == "conv0":
            kernel = self.motion.fold_into(kernel)
        return self._biased(layer, self.kernels.convolve(x, kernel.astype(self.dtype), stride, self.padding))

    @nn.nowrap
    def _biased(self, layer: str, x: Array) -> Array:
        return x + self._vector(f"{layer}_bias", nn.initializers.zeros, x) if self.architecture.bias else x

    @nn.nowrap
    def _activate(self, layer: str, x: Array) -> Array:
        if self.layer_norm:
            x = self.kernels.standardize(x)
            x *= self._vector(f"{layer}_norm_scale", nn.initializers.ones, x)
            x += self._vector(f"{layer}_norm_offset", nn.initializers.zeros, x)
        return nn.relu(x).astype(self.dtype)

    @nn.nowrap
    def _vector(self, name: str, init: Callable[..., Array], like: Array) -> Array:
        return self.param(name, init, like.shape[-1]).astype(like.dtype)


class Impala(Torso):
    """Each convolution is followed by a max pool and two residual blocks (Espeholt et al. 2018)."""

    @nn.nowrap
    def _feature_maps(self, x: Array) -> Array:
        for i, shape in enumerate(self.architecture.convolutions):
            x = nn.max_pool(self._convolve(f"conv{i}", x, *shape), (3, 3), (2, 2), "SAME")
            for block in range(2):
                x += self._residual(f"conv{i}_block{block}", x)
        return self._activate(f"conv{i}", x)

    @nn.nowrap
    def _residual(self, block: str, x: Array) -> Array:
        for name in (f"{block}a", f"{block}b"):
            x = self._convolve(name, self._activate(name, x), x.shape[-1], 3, 1)
        return x


def _scale(x: Array) -> float:
    """Bytes count from 0 to 1."""
    return 1 / 255 if x.dtype == jnp.uint8 else 1
