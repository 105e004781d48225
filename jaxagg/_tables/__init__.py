"""Reads arrays, frames and series of any library as numbers, with their labels."""

from jaxagg._tables.columns import (
    Data,
    as_numbers,
    as_tensor,
    check_paired,
    index_of,
    label_text,
    like,
    listed,
)
from jaxagg._tables.table import Table

__all__ = [
    "Data",
    "Table",
    "as_numbers",
    "as_tensor",
    "check_paired",
    "index_of",
    "label_text",
    "like",
    "listed",
]
