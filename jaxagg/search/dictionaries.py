"""Redundant dictionaries: unions of orthonormal bases."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._numerics import standard_promotion
from jaxagg.wavelets import dwt

MAX_ENTRIES = 2**28


def _basis(n: int, name: str) -> Array:
    if name == "spikes":
        return jnp.eye(n)
    if name == "cosines":
        return jax.scipy.fft.dct(jnp.eye(n), norm="ortho")
    if n % 2:
        raise ValueError(f"A wavelet basis needs an even length, not {n}.")
    largest_power_of_two = int(n & -n)  # That divides n.
    levels = largest_power_of_two.bit_length() - 1
    return jnp.hstack(dwt(jnp.eye(n), name, levels))


@standard_promotion()
def dictionary(n: int, *bases: str) -> Array:
    """(n, n * len(bases)) unit-norm columns, from "spikes", "cosines" and wavelets such as "haar".

    Wavelets go as deep as n can be halved. The limit is 2^28 entries.

    >>> dictionary(8, "spikes", "cosines", "haar").shape
    (8, 24)
    """
    entries = int(n) ** 2 * len(bases)
    if n < 0 or not 0 < entries <= MAX_ENTRIES:
        raise ValueError(
            f"A dictionary needs a basis, and at most {MAX_ENTRIES:,} entries, not "
            f"{entries:,}. For one basis alone, threshold its transform."
        )
    return jnp.hstack([_basis(n, name) for name in bases])
