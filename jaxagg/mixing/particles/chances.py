"""The sampler's random numbers: hashes of a seed and a place, on which NumPy and JAX agree.

A hash fuses into the arithmetic that uses it, where `jax.random` would compile a loop each time.
"""

import math

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxagg._arrays import Tensor, namespace
from jaxagg.sources.splits import scramble


def words_of(key: Tensor) -> Tensor:
    """The uint32 words of a JAX random key, typed or raw."""
    if jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(key)
    return key


def branch(seed: Tensor, number: Tensor) -> Tensor:
    """(1,): another seed for each whole number."""
    return scramble(namespace(seed, number).atleast_1d(number), seed)


def seed_of(words: Tensor) -> Tensor:
    """(1,): a seed that depends on all of a key's words."""
    seed = words[:1]
    for word in words[1:]:
        seed = branch(seed, word)
    return seed


def bits(seed: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Independent uint32s."""
    places = namespace(seed).arange(math.prod(shape), dtype=np.uint32)
    return scramble(places, seed).reshape(shape)


def uniforms(seed: Tensor, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Tensor:
    """Independent numbers strictly between 0 and 1."""
    whole = (bits(seed, shape) >> 9).astype(np.int32)
    return (whole.astype(dtype) + 0.5) / 2**23
