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
    refuse_blanks,
    suggestion,
)
from jaxagg._tables.records import as_record, of_one_row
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
    "of_one_row",
    "refuse_blanks",
    "suggestion",
]
