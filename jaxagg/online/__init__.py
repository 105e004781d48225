"""The front door for online combining: `init`, then `update` as outcomes arrive."""

from jaxagg.online.front import init, update
from jaxagg.online.history import History
from jaxagg.online.learner import RULES, Learner

__all__ = ["RULES", "History", "Learner", "init", "update"]
