"""What can be asked of a whole array: its denoised signals, or their risk.

Each job takes the array, its sigma, its layout, the plan, and the denoiser of whole signals that
suits where it runs. A sigma broadcasts against (*batch, levels).
"""

from functools import partial

from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising import colours
from jaxagg.denoising.gaps import denoise_with_gaps
from jaxagg.denoising.plan import Layout, Plan
from jaxagg.denoising.program import Estimate, SignalDenoiser, working_dtype
from jaxagg.denoising.risk import estimate_risk


def _composed(denoiser: SignalDenoiser, plan: Plan) -> SignalDenoiser:
    """The denoiser inside what the plan needs. Gaps are filled before any colours are mixed."""
    if plan.colours > 1:
        denoiser = partial(colours.denoise_colours, colours=plan.colours, denoiser=denoiser)
    if plan.has_gaps:
        denoiser = partial(denoise_with_gaps, plan=plan, denoiser=denoiser)
    return denoiser


def _for_each_signal(sigma: Tensor, layout: Layout, plan: Plan) -> Tensor:
    sigma = namespace(sigma).broadcast_to(sigma, (*layout.batch_shape, plan.levels))
    return sigma.reshape(-1, plan.levels).repeat(plan.colours, axis=0)


def denoise_array(
    x: Tensor, sigma: Tensor | None, layout: Layout, plan: Plan, denoiser: SignalDenoiser
) -> Estimate:
    """The denoised array, and its sigma: (*batch,), or (*batch, levels) if it is levelwise."""
    if sigma is not None:
        sigma = _for_each_signal(sigma, layout, plan)
    signal, found, is_finite = _composed(denoiser, plan)(layout.gather(x), sigma)
    found = colours.pooled(found, plan.colours).reshape(*layout.batch_shape, plan.levels)
    if not plan.levelwise:
        found = found[..., 0]
    return Estimate(layout.scatter(signal), found, is_finite)


def array_risk(
    x: Tensor, sigma: Tensor, layout: Layout, plan: Plan, denoiser: SignalDenoiser
) -> Tensor:
    """The estimated mean squared error of each signal or image, in the batch's shape."""
    signals = layout.gather(x).astype(working_dtype(x.dtype))
    sigma = _for_each_signal(sigma, layout, plan).astype(signals.dtype)
    risk = estimate_risk(signals, sigma, plan, _composed(denoiser, plan))
    return risk.reshape(*layout.batch_shape, plan.colours).mean(axis=-1)
