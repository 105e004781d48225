"""Orthonormal systems of functions of one feature, each in order from the smoothest."""

import numpy as np

from jaxagg._arrays import Tensor, divide, eigh, namespace

LEAST_HINGES = 32


def _cosine(u: Tensor, order: np.ndarray) -> Tensor:
    return 2**0.5 * namespace(u).cos(u[..., None] * order * np.pi)


def _trigonometric(u: Tensor, order: np.ndarray) -> Tensor:
    """Sines and cosines of 2 pi k u in turn."""
    frequency = (order + 1) // 2
    phase = order % 2 / 2
    return 2**0.5 * namespace(u).cos((u[..., None] * frequency * 2 - phase) * np.pi)


def _legendre(u: Tensor, order: np.ndarray) -> Tensor:
    """By Bonnet's recursion: k P_k(x) = (2k - 1) x P_(k-1)(x) - (k - 1) P_(k-2)(x)."""
    xp = namespace(u)
    x = 2 * u - 1
    values = [xp.ones_like(x), x]
    for k in range(2, len(order) + 1):
        values.append(((2 * k - 1) * x * values[-1] - (k - 1) * values[-2]) / k)
    return xp.moveaxis(xp.stack(values[1:]), 0, -1) * np.sqrt(2 * order + 1)


def _haar(u: Tensor, order: np.ndarray) -> Tensor:
    xp = namespace(u)
    level_size = 2.0 ** np.floor(np.log2(order))
    place = u[..., None] * level_size - (order - level_size)
    sign = xp.where(place < 0.5, 1, -1)
    return xp.where((place >= 0) & (place < 1), sign, 0) * level_size**0.5


_BASES = {"cosine": _cosine, "trigonometric": _trigonometric, "legendre": _legendre, "haar": _haar}
BASES = tuple(_BASES)


def basis_functions(u: Tensor, basis: str, terms: int) -> Tensor:
    """The first `terms` functions after the constant, orthonormal on [0, 1], on a new last axis."""
    return _BASES[basis](u, np.arange(1, terms + 1))


def smoothest_functions(x: Tensor, shares: Tensor, terms: int) -> Tensor:
    """(points, terms): the line, then the orthonormal functions of least curvature in turn.

    This is the basis of Demmler and Reinsch (1975), in which a smoothing spline shrinks each term
    separately. It is found as the principal components of f(x) = integral of (x - t)+ dW(t), whose
    second derivative is white noise. Terms past those that the points can tell apart are 0.

    Args:
        x: (points,), increasing, within [0, 1].
        shares: (points,): the distribution under which the functions are orthonormal.
        terms: how many to give, after the constant.
    """
    xp = namespace(x, shares)
    centred = x - shares @ x
    line = divide(centred, xp.sqrt(shares @ centred**2))

    edges = x[np.linspace(0, len(x) - 1, max(2 * terms, LEAST_HINGES) + 1).astype(int)]
    hinges = xp.maximum(x[:, None] - (edges[:-1] + edges[1:]) / 2, 0) * xp.sqrt(xp.diff(edges))
    rounding = 100 * xp.finfo(hinges.dtype).eps * (shares @ hinges**2).sum()
    hinges = hinges - shares @ hinges
    hinges = hinges - xp.outer(line, shares * line @ hinges)

    variances, directions = eigh(hinges.T * shares @ hinges)
    variances = variances[:-terms:-1]
    sds = xp.sqrt(xp.where(variances > rounding, variances, 0))
    return xp.column_stack([line, hinges @ divide(directions[:, :-terms:-1], sds)])
