"""Three ever bolder blends from the same moments: cautious, calibrated and corrected.

docs/auto.md has the maths. A blend is held as the coefficients that a `Summary`'s features
multiply to give its error. Every array here has a leading axis of fits, each on some of the folds.
"""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, map_items, masked, namespace, where_set
from jaxagg.mixing.ridge import prior_scales, ridge
from jaxagg.mixing.simplex import least_mean_square
from jaxagg.sources.summary import ERRORS, ONE, TARGET

MOST_RESTORED = 0.01  # Of the blend's spread.


class Tuning(NamedTuple):
    """The constants of "auto". `python -m benchmarks ablation` measures what each one earns.

    Attributes:
        caution: the ridge on the convex weights, as a number of rows.
        blunders: how often each candidate's worst blunder is assumed to happen once more.
        restored: the share that is given back of the spread that averaging takes out.
        weight_sd: the prior sd of any change of weight, however alike the candidates are.
        step_variance: of the prior on the calibration's step, whose mean is 1/2.
        james_stein: whether the correction's step is shrunk by its standard error.
        design_effect: whether correlated rows of a group or period count as fewer.
        slope: whether the weights may sum to other than 1.
    """

    caution: float = 15.0
    blunders: float = 0.7
    restored: float = 0.25
    weight_sd: float = 0.7
    step_variance: float = 0.1
    james_stein: bool = True
    design_effect: bool = True
    slope: bool = True


class Training(NamedTuple):
    """What each fit knows of its rows."""

    products: Tensor  # (fits, features, features): mean products.
    rows: Tensor  # (fits,): how many independent rows they are worth.
    tails: Tensor  # (fits, candidates): what a blunder would add to each mean square.


class Directions(NamedTuple):
    """(fits, features) blends."""

    cautious: Tensor
    calibrated: Tensor
    corrected: Tensor


def mean_product(products: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Of the errors of two blends, for each leading index."""
    return (a[..., None, :] @ products @ b[..., None])[..., 0, 0]


def _cautious_weights(
    training: Training, usable: Tensor, members: Tensor, tuning: Tuning
) -> Tensor:
    """Minimises w'Gw + sum((caution * best mean square / rows + tails) w^2) on the simplex."""
    xp = namespace(training)
    gram = training.products[:, ERRORS, ERRORS]
    best = masked(gram.diagonal(0, 1, 2), usable, xp.inf).min(axis=1, keepdims=True)
    penalty = tuning.caution * best / training.rows[:, None] / members + training.tails
    penalised = gram + penalty[..., None] * xp.eye(len(usable), dtype=gram.dtype)
    weights = least_mean_square(penalised, usable).weights.astype(gram.dtype)
    return weights / weights.sum(axis=1, keepdims=True)


def _regressors(products: Tensor, mixture: Tensor) -> Tensor:
    """(fits, regressors, features): each candidate minus the mixture, its level about 0, and 1."""
    xp = namespace(products)
    identity = xp.eye(products.shape[-1], dtype=products.dtype)
    level = mixture + identity[TARGET]
    level -= xp.vecdot(products[:, ONE], level)[:, None] * identity[ONE]
    one = xp.broadcast_to(identity[ONE], level.shape)
    return xp.concatenate(
        [identity[ERRORS] - mixture[:, None], level[:, None], one[:, None]], axis=1
    )


def _restoring_slope(gram: Tensor, weights: Tensor, restored: float) -> Tensor:
    """(fits,): averaging flattens predictions by the candidates' variance about their mean."""
    variances = gram.diagonal(0, 1, 2)[:, ERRORS] - gram[:, ONE, ERRORS] ** 2
    lost = namespace(gram).vecdot(weights, variances).clip(0)
    return divide(restored * lost, gram[:, TARGET, TARGET] + lost).clip(0, MOST_RESTORED)


def fit_directions(
    training: Training, usable: Tensor, members: Tensor, tuning: Tuning
) -> Directions:
    """The three blends of each fit. `members` counts the candidates that each column pools."""
    xp = namespace(training)
    products = training.products
    weights = _cautious_weights(training, usable, members, tuning)
    mixture = xp.pad(weights, [(0, 0), (0, 2)])
    regressors = _regressors(products, mixture)
    with_features = regressors @ products
    gram = with_features @ regressors.mT
    slope = _restoring_slope(gram, weights, tuning.restored * tuning.slope)
    cautious = mixture + slope[:, None] * regressors[:, TARGET]

    # Both corrections regress the cautious blend's residuals on the regressors.
    cross = -(with_features @ cautious[..., None])[..., 0]
    mean_square = mean_product(products, cautious, cautious)
    squares = gram.diagonal(0, 1, 2).clip(0)
    distance = xp.sqrt(squares[:, ERRORS] + training.tails)
    weight_scales = prior_scales(distance, products.diagonal(0, 1, 2)[:, ERRORS], usable)
    has_slope = tuning.slope & (squares[:, TARGET] > 1e-12 * squares.max(axis=1))
    slope_scale = divide(has_slope.astype(squares.dtype), xp.sqrt(squares[:, TARGET]))
    affine_scales = xp.stack([slope_scale, xp.ones_like(slope_scale)], axis=1)
    # Scaling by distance alone would let near twins take huge weights of opposite signs.
    is_weight = xp.pad(xp.ones_like(weights[0]), (0, 2))
    noise = (mean_square - ((cross[:, TARGET:] * affine_scales) ** 2).sum(axis=1)).clip(0)
    fixed = (noise / training.rows / tuning.weight_sd**2)[:, None] * is_weight

    def regress(is_free: Tensor) -> Tensor:
        scales = xp.concatenate([weight_scales * is_free, affine_scales], axis=1)
        active = where_set(scales.any(axis=0))
        scales = scales[:, active]
        scaled = gram[:, active][:, :, active] * scales[:, :, None] * scales[:, None, :]
        penalties = fixed[:, active] * scales**2
        found = ridge(scaled, cross[:, active] * scales, mean_square, training.rows, penalties)
        coefficients = scales * found
        return cautious + (coefficients[:, None, :] @ regressors[:, active])[:, 0]

    calibrated, corrected = map_items(regress, xp.stack([weights > 0, xp.ones_like(weights, bool)]))
    return Directions(cautious, calibrated, corrected)
