"""The arguments that `combine`, `compare` and `explain` share, before any is read."""

from dataclasses import KW_ONLY, dataclass, replace

from jaxagg import losses, methods
from jaxagg._tables import Data, Table, listed
from jaxagg.combining.backtests import backtest_roles
from jaxagg.combining.classes.reading import read_chances
from jaxagg.combining.inputs import Inputs, read_inputs, read_targets
from jaxagg.combining.layouts import in_level_order, keyed_levels, targets_of
from jaxagg.combining.request import (
    LossLike,
    MethodLike,
    Request,
    Seed,
    check_request,
    is_about_classes,
    loss_of_numbers,
)
from jaxagg.combining.roles import Roles


@dataclass(frozen=True)
class Call:
    """Everything but the method."""

    predictions: Data
    roles: Roles
    loss: LossLike
    _: KW_ONLY
    candidates: Data = None
    max_models: int | None = None
    missing: str = "raise"
    seed: Seed = 0
    classes: Data = None
    has_classes: bool = False

    def of_numbers(self, *chosen: MethodLike) -> "Call":
        """With the levels in the loss's order, and the roles that a backtest's columns imply."""
        levels = keyed_levels(self.predictions)
        is_implied = levels and isinstance(self.loss, str) and self.loss == "pinball"
        loss = losses.Pinball(sorted(levels or ())) if is_implied else loss_of_numbers(self.loss)
        predictions = self.predictions
        if levels is not None:
            if not isinstance(loss, losses.Pinball):
                raise ValueError(
                    f"The predictions have a table for each of {listed(levels)}. If those are "
                    'quantile levels, pass loss="pinball".'
                )
            predictions = in_level_order(predictions, loss.levels)
        takes_series = all("series" in methods.resolve(method).honours for method in chosen)
        takes_series &= not isinstance(loss, losses.Score)
        roles = backtest_roles(Table.read(predictions), self.roles, takes_series)
        return replace(self, predictions=predictions, roles=roles, loss=loss)

    def of_either(self, *chosen: MethodLike) -> "Call":
        """About classes if `classes` or the loss says so, and else about numbers."""
        if self.classes is not None or is_about_classes(self.loss):
            return replace(self, has_classes=True)
        return self.of_numbers(*chosen)

    def request(self, method: MethodLike) -> Request:
        """The checked settings for one method."""
        has_series = self.roles.series is not None
        settings = (self.loss, self.max_models, self.missing, self.seed)
        return check_request(method, *settings, has_series, self.has_classes)

    def inputs(self) -> Inputs:
        """The data."""
        if self.has_classes:
            return read_chances(self.predictions, self.roles, self.classes, self.candidates)
        levels = losses.levels_of(loss_of_numbers(self.loss))
        targets = targets_of(self.predictions, self.roles.y)
        if targets is None:
            return read_inputs(self.predictions, self.roles, levels, self.candidates)
        if levels is not None or self.roles.series is not None:
            raise ValueError(
                "Several targets cannot have series, or several quantile levels. Fit each alone."
            )
        return read_targets(self.predictions, self.roles, targets, self.candidates)
