"""Which of a blend's fitted series each new row is of."""

from collections.abc import Sequence

import numpy as np

from jaxagg._tables import Data, Key, Table, label_keys, listed, refuse_blanks
from jaxagg._tables.labels import Places
from jaxagg.combining.roles import key_values, numbered_keys
from jaxagg.models import Membership


class FittedSeries:
    """The labels that a blend was fitted with, and the columns that held them."""

    def __init__(self, labels: Sequence[Key], columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.places = Places(labels)
        self.values = key_values(labels)

    def _kin(self, labels: Sequence[Key]) -> np.ndarray:
        """For each label, the fitted value of its coarsest key that has one, or -1."""
        kin = np.full(len(labels), -1, np.int32)
        numbers = numbered_keys(labels, self.values)
        for key in np.argsort([-len(own) for own in self.values], stable=True):
            kin = np.where(numbers[:, key] >= 0, numbers[:, key], kin)
        return kin

    def of_rows(self, table: Table, series: Data) -> Membership:
        """From labels or the names of their columns, which by default are those of fitting."""
        if series is None and not (self.columns and all(map(table.has, self.columns))):
            absent = [name for name in self.columns if not table.has(name)]
            either = f"the columns {listed(absent)}, or " if absent else ""
            raise ValueError(
                f"This blend was fitted with series, so predict needs {either}series= too. A label "
                "that it has not seen gets the pooled blend."
            )
        if series is None or (self.columns and set(table.named_by(series)) == set(self.columns)):
            series = list(self.columns)
        shape = table.data.shape if table.keys and table.named_by(series) else (table.rows,)
        found, codes = table.labels(series, shape, "series")
        keys = found.shape[1] if found.ndim > 1 else 1
        if keys != max(len(self.values), 1):
            raise ValueError(
                f"series has {keys} keys, but this blend was fitted with {len(self.values) or 1}."
            )
        codes = codes.reshape(-1, table.rows)[0] if table.rows else codes.ravel()
        refuse_blanks(codes, "series")
        labels = label_keys(found)
        return Membership(self.places.of(labels)[codes], self._kin(labels)[codes])
