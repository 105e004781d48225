"""Corrects an estimated noise variance by a denoiser's residuals, for the estimate of its risk.

An error of 2% in sigma hardly changes a denoiser, but moves Stein's estimate by 0.04 sigma^2, which
may be all of the risk. Results here are ratios of the noise's variance to its estimate.
"""

import math

from jaxagg._arrays import Tensor, divide, namespace
from jaxagg.denoising.spectrum import Bands, filtered
from jaxagg.shrink.scale import count, per_signal, total
from jaxagg.wavelets.stationary import band_factors, outer

NEIGHBOURHOOD = 3  # Quiet is judged over about 2 to this power samples each way.
# The most signal that hides in a finest coefficient, as a share of the error per sample.
HIDDEN_SHARE = 0.5


def band_ratios(residual: Tensor, expected: Tensor, noise: Tensor) -> Tensor:
    """(signals, bands): |r|^2 over its expectation, or 1 if too little was removed to say."""
    return namespace(residual).where(expected > noise / 2, divide(residual, expected), 1)


def capped(ratios: Tensor, samples: int) -> Tensor:
    """Ratios within chance of 1, or below. Beyond that, residuals hold signal."""
    return namespace(ratios).minimum(ratios, 1 + samples**-0.5)


def _quiet_variance(x: Tensor, bands: Bands) -> Tensor:
    """(signals,): the variance of the finest band, in the half where the next two are quietest.

    Signal that hides in the finest band is mostly beside edges and texture, which those show.
    """
    xp = namespace(x)
    finest = bands.windows[0].astype(x.dtype)
    # The power parts them from the finest, whose noise must not sway the choice.
    beside = (bands.windows[1:3].sum(axis=0) ** 4).astype(x.dtype)
    factors = band_factors("haar", NEIGHBOURHOOD, bands.shape)
    smoothing = outer([abs(factor[-1, 0]) ** 2 for factor in factors]).astype(x.dtype)
    activity = filtered(filtered(x, beside) ** 2, smoothing)
    is_quiet = activity <= per_signal(xp.median(activity.reshape(len(x), -1), axis=1), x)
    squares = total(filtered(x, finest) ** 2 * is_quiet)
    gain = float(bands.sums(finest[None])[0, 0]) / math.prod(bands.shape)
    return divide(squares, gain * count(is_quiet).astype(x.dtype))


def white_ratio(x: Tensor, ratios: Tensor, error: Tensor, bands: Bands) -> Tensor:
    """(signals,): one ratio for white noise, from the finest band.

    Noise that is louder in places, as counts are, has more variance than a median shows. It raises
    the next level no more than the finest, unlike signal. It also looks like texture, so the
    quiet places may correct the ratio only a little.

    Args:
        x: (signals, ...), in estimated sds.
        ratios: the `band_ratios`.
        error: (signals,): roughly the denoiser's, per sample.
        bands: of the ratios.
    """
    xp = namespace(x)
    samples = math.prod(bands.shape)
    finest = ratios[:, 0]
    coarser = ratios[:, 2]
    uneven = xp.minimum(finest, coarser) - xp.maximum(coarser - finest, 0)
    ratio = xp.maximum(capped(finest, samples), uneven)
    return xp.clip(_quiet_variance(x, bands), ratio - HIDDEN_SHARE * error, ratio + samples**-0.5)
