"""Refuses values that cannot be denoised, and names the signals that have too few."""

from typing import NoReturn

import numpy as np

from jaxagg import _host
from jaxagg._arrays import Tensor
from jaxagg._tables import as_numbers, listed
from jaxagg.denoising.plan import MIN_LENGTH, Layout
from jaxagg.denoising.program import working_dtype

LEAST_PLACEHOLDER = 1e6
GLANCED = 1000  # Samples.
FEWEST_STEPS = 16  # Of rounding, that most samples must span once a signal is centred.
AS_GAP = 'Make it NaN, and pass missing="skip".'


def _refuse_first(values: np.ndarray, is_bad: np.ndarray, remedy: str) -> NoReturn:
    place = np.unravel_index(is_bad.argmax(), values.shape)
    raise ValueError(f"x is {values[place]:g} at position {list(map(int, place))}. {remedy}")


def refuse_values(x: Tensor, skips: bool) -> None:
    """Refuses inf, and NaN unless it marks a gap."""
    values = as_numbers(x, "x")
    is_bad = np.isinf(values) if skips else ~np.isfinite(values)
    if is_bad.any():
        is_infinite = np.isinf(values.flat[is_bad.argmax()])
        _refuse_first(
            values, is_bad, AS_GAP if is_infinite else 'Pass missing="skip" to fill gaps.'
        )


def refuse_non_finite(x: Tensor, skips: bool) -> NoReturn:
    """Refuses a signal whose range was found not to be finite."""
    refuse_values(x, skips)
    raise ValueError(f"The range of x overflows {working_dtype(x.dtype)}. Scale it down.")


def refuse_placeholder(values: np.ndarray, layout: Layout) -> None:
    """Refuses one huge value, such as netCDF's 9.97e36, beside which the rest would be rounding."""
    ends = [float(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax)]
    largest = max(ends, key=abs)
    if not LEAST_PLACEHOLDER <= abs(largest) < np.inf:
        return
    # Each signal is centred on its own, so only the one that holds the value matters.
    place = np.unravel_index((values == largest).argmax(), values.shape)
    signal = values[tuple(slice(None) if a in layout.axes else at for a, at in enumerate(place))]
    glanced = signal.flat[:: signal.size // GLANCED + 1].astype(float)
    others = glanced[(glanced != largest) & ~np.isnan(glanced)]
    rounding = float(np.finfo(working_dtype(values.dtype)).eps) * abs(largest)
    is_far = len(others) and abs(others).max() < abs(largest) / 2
    if is_far and 0 < np.ptp(others) < FEWEST_STEPS * rounding:
        remedy = f"That dwarfs the other values, like a placeholder. {AS_GAP}"
        _refuse_first(values, values == largest, remedy)


def report_scarce(sigma: Tensor, layout: Layout) -> None:
    """Names the signals that were nearly all gaps, which their sigma of NaN shows."""
    is_scarce = np.isnan(np.asarray(sigma)).reshape(*layout.batch_shape, -1)[..., 0]
    cause = f"all NaN, or fewer than the {MIN_LENGTH} samples that an estimate of sigma needs"
    if is_scarce.all():
        raise ValueError(f"x has {cause}. Pass more samples, or sigma.")
    if is_scarce.any():
        _host.warn(
            f"The signals at {listed(np.argwhere(is_scarce).tolist())} of the batch have {cause}. "
            "Their sigma and risk are NaN, and those that are all NaN stay so."
        )
