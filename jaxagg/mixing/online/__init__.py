"""Weights that learn from one outcome after another.

`rules` turn errors into weights, `screening` keeps wild values from them, and `steps` runs both
over the rows. Candidates run along the first axis of a row, and any further axes are independent
series, which keeps the inner loops long. NaN marks an absent candidate or an unknown outcome.
"""

from jaxagg.mixing.online.rules import AFTER, Memory, MLpol, Rule
from jaxagg.mixing.online.screening import Record
from jaxagg.mixing.online.steps import OnlineState, online_init, online_update

__all__ = [
    "AFTER",
    "MLpol",
    "Memory",
    "OnlineState",
    "Record",
    "Rule",
    "online_init",
    "online_update",
]
