"""The arithmetic of the torso's layers: XLA's own, and a set that gives the same results faster on a CPU.

Inside a loop on a CPU, XLA's convolution gradients fall to a path over ten times slower, so the CPU set makes them
from matrix products. Its barriers stop XLA from fusing gathers and broadcasts into work that is then slower.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from dqn_jax.agent import winograd
from dqn_jax.structs import Array

_barrier = lax.optimization_barrier


class Kernels(NamedTuple):
    convolve: Callable[[Array, Array, int, str], Array]  # NHWC of any type, HWIO, stride, padding
    multiply: Callable[[Array, Array], Array]  # x @ weight.T
    standardize: Callable[[Array], Array]  # over the last axis


def _convolve(x: Array, kernel: Array, stride: int, padding: str) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x.astype(kernel.dtype), kernel, (stride, stride), padding, dimension_numbers=layout)


def _standardize(x: Array, barrier: Callable[[Array], Array] = lambda x: x) -> Array:
    x = barrier(x.astype(jnp.float32))
    centred = barrier(x - x.mean(axis=-1, keepdims=True))
    return barrier(centred * lax.rsqrt(jnp.mean(centred * centred, axis=-1, keepdims=True) + 1e-6))


def _cpu_multiply(x: Array, weight: Array) -> Array:
    """As the left operand, the large weight is read in place and not repacked."""
    return _barrier(weight @ _barrier(x.T)).T


def _cpu_convolve(x: Array, kernel: Array, stride: int, padding: str) -> Array:
    """For a square kernel whose size is a multiple of its stride."""
    x = _framed(x, len(kernel), stride, padding)
    if x.shape[-1] < 16:  # a first layer, whose patches would outgrow the cache
        return _over_tiles(_barrier(_patches(x, stride, stride)).astype(kernel.dtype), _by_tile(kernel, stride))
    return _over_patches(x.astype(kernel.dtype), kernel, stride)


def _one_core_convolve(x: Array, kernel: Array, stride: int, padding: str) -> Array:
    """By Winograd's method, which is faster on one core and no faster in XLA's pool."""
    if stride**2 * x.shape[-1] < 32 or len(kernel) // stride not in (2, 3):  # few channels do not repay the additions
        return _cpu_convolve(x, kernel, stride, padding)
    x = _framed(x, len(kernel), stride, padding)
    batch, height, width, channels = x.shape
    if jnp.issubdtype(x.dtype, jnp.integer):
        tiles = _barrier(_patches(x, stride, stride))
    else:  # slower, but with a fast gradient
        lines = _barrier(x).reshape(batch, height // stride, stride, width // stride, stride * channels)
        tiles = jnp.concatenate(jnp.unstack(lines, axis=2), axis=-1)
    return winograd.convolve(tiles, _by_tile(kernel, stride))


def _framed(x: Array, size: int, stride: int, padding: str) -> Array:
    """Padded, and cut to a whole number of strides."""
    x = jnp.pad(x, ((0, 0), *lax.padtype_to_pads(x.shape[1:3], (size, size), (stride, stride), padding), (0, 0)))
    height, width = (side - side % stride for side in x.shape[1:3])
    return x[:, :height, :width]


def _patches(x: Array, size: int, stride: int) -> Array:
    """[B, H, W, C] → [B, rows, columns, size × size × C], by plain copying."""
    batch, height, width, channels = x.shape
    rows, columns = (np.arange(0, side - size + 1, stride) for side in (height, width))
    corners = np.stack(np.meshgrid(np.arange(batch), rows, columns * channels, indexing="ij"), axis=-1)
    patches = lax.gather(
        _barrier(x).reshape(batch, height, width * channels),
        corners.reshape(-1, 3),
        lax.GatherDimensionNumbers(offset_dims=(1, 2), collapsed_slice_dims=(0,), start_index_map=(0, 1, 2)),
        slice_sizes=(1, size, size * channels),
        mode="promise_in_bounds",
    )
    return patches.reshape(batch, len(rows), len(columns), -1)


def _by_tile(kernel: Array, stride: int) -> Array:
    """The kernel as [span, span, tile, features], where a tile is stride × stride pixels with their channels."""
    span, features = len(kernel) // stride, kernel.shape[-1]
    return kernel.reshape(span, stride, span, -1, features).swapaxes(1, 2).reshape(span, span, -1, features)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _outer_sum(left: Array, right: Array, blocks: int) -> Array:
    """The sum of the outer products of their rows, in blocks that stay in the cache."""
    left, right = (x.reshape(blocks, -1, x.shape[-1]) for x in (left, right))
    return _barrier(jnp.einsum("bni,bnj->bij", left, right)).sum(axis=0)


@jax.custom_vjp
def _over_tiles(tiles: Array, kernel: Array) -> Array:
    return _convolve(_barrier(tiles), _barrier(kernel), 1, "VALID")


def _over_tiles_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    tiles, kernel = saved
    span, _, _, features = kernel.shape
    # For each tile, the gradients of the outputs that it feeds. They meet the kernel back to front.
    fed = _barrier(_patches(jnp.pad(dy, ((0, 0), (span - 1,) * 2, (span - 1,) * 2, (0, 0))), span, 1))
    d_kernel = _outer_sum(_barrier(tiles), fed, len(tiles)).reshape(-1, span, span, features).transpose(1, 2, 0, 3)
    return fed @ _rows(kernel[::-1, ::-1].swapaxes(2, 3)), d_kernel[::-1, ::-1]


_over_tiles.defvjp(lambda *inputs: (_over_tiles(*inputs), inputs), _over_tiles_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _over_patches(x: Array, kernel: Array, stride: int) -> Array:
    return _over_patches_forward(x, kernel, stride)[0]


def _over_patches_forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    patches = _patches(x, len(kernel), stride)
    return (_rows(patches) @ _rows(kernel)).reshape(*patches.shape[:3], -1), (patches, kernel)


def _over_patches_backward(stride: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    patches, kernel = saved
    dy, span = _barrier(dy), len(kernel) // stride
    # A patch covers span × span tiles, and each tile sums its shares of the patches.
    shares = (_rows(dy) @ _barrier(_rows(_by_tile(kernel, stride)).T)).reshape(*dy.shape[:3], span, span, -1)
    tiles: Array = sum(
        jnp.pad(shares[:, :, :, i, j], ((0, 0), (i, span - 1 - i), (j, span - 1 - j), (0, 0)))
        for i, j in np.ndindex(span, span)
    )
    batch, rows, columns, _ = tiles.shape
    dx = (
        tiles.reshape(batch, rows, columns, stride, -1)
        .swapaxes(2, 3)
        .reshape(batch, rows * stride, columns * stride, -1)
    )
    return dx, _outer_sum(patches, dy, math.gcd(batch, 8)).reshape(kernel.shape)


_over_patches.defvjp(_over_patches_forward, _over_patches_backward)

STOCK = Kernels(_convolve, jnp.inner, _standardize)
CPU = Kernels(_cpu_convolve, _cpu_multiply, functools.partial(_standardize, barrier=_barrier))


def spread_over(mesh: Mesh) -> Kernels:
    """Each core convolves its part of the batch, and multiplies the whole batch by its rows of a dense weight."""
    whole, rows, columns = PartitionSpec(), PartitionSpec(*mesh.axis_names), PartitionSpec(None, *mesh.axis_names)
    on_each_core = functools.partial(jax.shard_map, mesh=mesh, check_vma=False)

    def convolve(x: Array, kernel: Array, stride: int, padding: str) -> Array:
        if len(x) % mesh.size:  # a group of environments may have any size
            return _cpu_convolve(x, kernel, stride, padding)
        share = functools.partial(_one_core_convolve, stride=stride, padding=padding)
        return on_each_core(share, in_specs=(rows, whole), out_specs=rows)(x, kernel)

    return Kernels(convolve, on_each_core(_cpu_multiply, in_specs=(whole, rows), out_specs=columns), CPU.standardize)
