"""A multinomial logistic regression whose offset is the log of a pool q.

The logit of class k is log q_k + x_k'b + bias_k. The features x_k are each candidate's two
disagreements with q_k, and then log q_k. Coefficients are held in that order, with the biases last.
"""

import functools
from typing import NamedTuple

import jax

from jaxagg._arrays import Tensor, map_items, namespace, put, softmax, where_set, within
from jaxagg.models.pooled import disagreements, weighted
from jaxagg.sources.chances import Chances


class Expansion(NamedTuple):
    """Near a point, each fold's summed loss is b'Hb / 2 - c'b, up to a constant."""

    curvature: Tensor  # (folds, coefficients, coefficients): H.
    gradient: Tensor  # (folds, coefficients): of the log-likelihood at the point, so c - H point.
    loss: Tensor  # (folds,), at the point.


class Design(NamedTuple):
    """The regression's rows and features."""

    source: Chances
    pool: Tensor  # (rows, classes)
    columns: Tensor  # The candidates whose disagreements are features.
    biased: Tensor  # The classes that have a bias.
    fold: Tensor  # (rows,)
    folds: int

    def _features(self, rows: Tensor, values: Tensor) -> Tensor:
        """(rows, classes, features)."""
        xp = namespace(self.pool)
        chances = self.source.chances(rows, values, self.columns)
        pool = self.pool[rows].astype(chances.dtype)
        return xp.concatenate([*disagreements(chances, pool), xp.log(pool)[..., None]], axis=-1)

    def _expand_rows(
        self, point: Tensor, rows: Tensor, values: Tensor, weight: Tensor
    ) -> Expansion:
        xp = namespace(self.pool)
        features = self._features(rows, values)
        _, classes, size = features.shape
        point = point.astype(features.dtype)
        weight = weight.astype(features.dtype)[:, None]
        biases = put(xp.zeros(classes, point.dtype), self.biased, point[size:])
        fitted = softmax(features[..., -1] + weighted(features, point[:size]) + biases)
        occurred = self.source.label[rows, None] == xp.arange(classes)
        residuals = weight * (occurred - fitted)
        loss = -weight[:, 0] @ xp.log((fitted * occurred).sum(axis=1).clip(1e-30))
        gradient = [residuals.ravel() @ features.reshape(-1, size), residuals.sum(0)[self.biased]]

        # The curvature is the covariance, under the fitted chances, of the features and of the
        # classes' indicators. Those are never built, so time is linear in the classes.
        mass = weight * fitted
        features -= fitted[:, None] @ features
        with_biases = xp.einsum("ik,ikf->kf", mass, features)[self.biased]
        features *= xp.sqrt(mass)[..., None]
        scaled = features.reshape(-1, size)
        mass = mass[:, self.biased]
        among_biases = xp.diag(mass.sum(axis=0)) - mass.T @ fitted[:, self.biased]
        curvature = xp.block([[scaled.T @ scaled, with_biases.T], [with_biases, among_biases]])
        return Expansion(curvature, xp.concatenate(gradient), loss)

    def expand(self, point: Tensor) -> Expansion:
        """The loss's quadratic model at these coefficients, from one pass."""
        xp = namespace(self.pool)

        def of_block(rows: slice, values: Tensor) -> Expansion:
            def of_fold(fold: Tensor) -> Expansion:
                weight = self.source.target.weight[rows] * (self.fold[rows] == fold)
                kept = where_set(weight > 0)
                return self._expand_rows(point, within(rows, kept), values[kept], weight[kept])

            return map_items(of_fold, xp.arange(self.folds))

        def add(total: Expansion, part: Expansion) -> Expansion:
            return jax.tree.map(lambda a, b: a.astype(point.dtype) + b, total, part)

        # Features are built a fold at a time, so the blocks can be long.
        total = functools.reduce(add, self.source.whole.blocks(of_block, growth=1 / 4))
        return jax.tree.map(lambda x: x.astype(point.dtype), total)
