"""Reads the arguments of `shrink_means`, and refuses those that have no right answer."""

from collections import Counter
from typing import NamedTuple, NoReturn

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_on_device
from jaxagg._features import check_finite
from jaxagg._host import warn
from jaxagg._tables import Data, as_tensor
from jaxagg._tables.labels import labels_of, row_order, unlabelled
from jaxagg.means.covariates import read_covariates
from jaxagg.shrink.bayes.aggregate import LEAST_FREEDOM
from jaxagg.shrink.bayes.rows import Units, are_false_certainties, rank


class Inputs(NamedTuple):
    """Arrays whose rows are in one order, the rows' labels, and the names of X's columns."""

    estimates: Tensor
    errors: Tensor
    X: Tensor
    labels: Data | None
    names: list[str]


def _vector(data: Data, role: str) -> Tensor:
    values = as_tensor(unlabelled(data), role)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim > 1:
        raise ValueError(
            f"{role} must have one number for each row, not shape {values.shape}. Pass one column, "
            "or use jax.vmap for a batch."
        )
    return values


def read_inputs(estimates: Data, standard_errors: Data, X: Data) -> Inputs:
    """Converts them, and matches rows by label wherever there are labels."""
    y = _vector(estimates, "estimates")
    if y.ndim == 0 or y.size == 0:
        raise ValueError(f"estimates must be a vector of one or more, not of shape {y.shape}.")
    errors = _vector(standard_errors, "standard_errors")
    labels = labels_of(estimates)
    if labels is None:
        labels = labels_of(standard_errors)
    elif errors.ndim:
        errors = errors[row_order(labels, labels_of(standard_errors), "standard_errors")]
    if errors.shape not in [(), y.shape]:
        raise ValueError(
            f"There are {len(y)} estimates, but {len(errors)} standard errors. Give one for each, "
            "or a single number."
        )
    values, names = read_covariates(X, len(y), labels)
    return Inputs(y, namespace(errors).broadcast_to(errors, y.shape), values, labels, names)


def _refuse_any(is_bad: np.ndarray, values: np.ndarray, labels: Data | None, message: str) -> None:
    if is_bad.any():
        first = int(is_bad.argmax())
        row = first if labels is None else labels[first]
        row = row.item() if isinstance(row, np.generic) else row
        raise ValueError(message.format(value=values[first], row=repr(row)))


def _refuse_wide(names: list[str], coefficients: int, count: int) -> NoReturn:
    message = (
        f"X needs {coefficients} coefficients, but {count} estimates support at most "
        f"{max(count - LEAST_FREEDOM, 1)}. Use fewer columns or categories."
    )
    ((widest, width),) = Counter(names).most_common(1)
    if width > 1:
        message += f" {widest} alone has {width} categories."
    raise ValueError(message)


def _refuse_unpredictable(inputs: Inputs, is_counted: np.ndarray) -> NoReturn:
    is_unseen = (np.ptp(inputs.X, axis=0) > 0) & (np.ptp(inputs.X[is_counted], axis=0) == 0)
    culprit = inputs.names[is_unseen.argmax()] if is_unseen.any() else "X"
    raise ValueError(
        f"{culprit} makes some rows whose standard error is inf unlike any that have data, so they "
        "cannot be predicted. Drop those rows, or merge their categories."
    )


def _check_regression(inputs: Inputs) -> None:
    is_counted = inputs.errors < np.inf
    count = int(is_counted.sum())
    coefficients = int(rank(inputs.X, is_counted.astype(float)))
    has_freedom = count - coefficients >= LEAST_FREEDOM
    if coefficients > 1 and not has_freedom:
        _refuse_wide(inputs.names, coefficients, count)
    if is_counted.all():
        return
    if not has_freedom:
        raise ValueError(
            f"Only {count} standard errors are finite: too few to predict the rest. Drop the rest."
        )
    if rank(inputs.X, np.ones_like(inputs.errors)) > coefficients:
        _refuse_unpredictable(inputs, is_counted)


def _warn_of_false_certainties(y: np.ndarray, errors: np.ndarray) -> None:
    if (errors == 0).sum() < 2 or not errors.any():
        return
    if are_false_certainties(y, errors, Units.of(y, errors)).any():
        warn(
            f"{(errors == 0).sum():,} standard errors are 0 and some of those estimates are equal, "
            "like groups with no successes. They are left as they are, with an sd of 0. To shrink "
            "them too, take standard errors from a pooled variance."
        )


def checked(inputs: Inputs) -> Inputs:
    """Concrete inputs in float64 on the host, if they are valid."""
    y, errors, X = (np.array(array, np.float64) for array in inputs[:3])
    _refuse_any(
        ~(errors >= 0),
        errors,
        inputs.labels,
        "The standard error of row {row} is {value}. It must be 0 or more. For an estimate of "
        "unknown precision, drop the row, or pass inf to have it predicted from the others.",
    )
    _refuse_any(
        ~np.isfinite(y) & (errors < np.inf),
        y,
        inputs.labels,
        "The estimate of row {row} is {value}. Drop the row, or give it a standard error of inf "
        "to have it predicted from the others.",
    )
    if not (errors < np.inf).any():
        raise ValueError("Every standard error is inf. Give some estimates a finite one.")
    check_finite(X, inputs.names)
    inputs = inputs._replace(estimates=y, errors=errors, X=X)
    _check_regression(inputs)
    _warn_of_false_certainties(y, errors)
    return inputs


def for_device(inputs: Inputs) -> list[Tensor]:
    """The three arrays, in float64 if the first that is on a device is, and else in float32."""
    y, errors, X = inputs[:3]
    if isinstance(X, np.ndarray):
        check_finite(X, inputs.names)
        X = X.astype(float) - X[0]  # Before it is rounded. The fit has an intercept.
    leader = next(filter(is_on_device, (y, errors, X)))
    dtype = np.float64 if leader.dtype == np.float64 else np.float32
    return [array.astype(dtype) for array in (y, errors, X)]
