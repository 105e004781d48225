"""Reads arrays, frames and series of any library as numbers, with their labels."""

from jaxagg._tables.columns import (
    Data,
    Key,
    as_numbers,
    as_tensor,
    check_paired,
    index_of,
    label_keys,
    label_text,
    like,
    listed,
    suggestion,
)
from jaxagg._tables.records import as_record
from jaxagg._tables.table import Table

__all__ = [
    "Data",
    "Key",
    "Table",
    "as_numbers",
    "as_record",
    "as_tensor",
    "check_paired",
    "index_of",
    "label_keys",
    "label_text",
    "like",
    "listed",
    "suggestion",
]
