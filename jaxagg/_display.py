"""Shows a result as a table, in text and in notebooks."""

import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxagg._devices import is_traced

MAX_ROWS = 20


class Listing(NamedTuple):
    """A title over a table, whose first column is text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class _Text(NamedTuple):
    """A listing as it is shown."""

    title: str
    header: list[str]
    rows: list[list[str]]
    footer: str


def largest_first(names: Iterable[str], values: Iterable[float]) -> list[tuple[str, float]]:
    """The rows of a listing of named numbers."""
    return sorted(zip(names, values, strict=True), key=lambda row: -row[1])


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return repr(character)[1:-1]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "".join(map(_printable, str(value)))


def _as_text(listing: Listing) -> _Text:
    rows = [list(map(_cell, row)) for row in listing.rows[:MAX_ROWS]]
    footer = ""
    if len(listing.rows) > MAX_ROWS:
        footer = f"... and {len(listing.rows) - MAX_ROWS} more"
    return _Text(listing.title, list(map(_cell, listing.header)), rows, footer)


def _aligned(cells: list[str], widths: list[int]) -> str:
    name = cells[0].ljust(widths[0])
    numbers = map(str.rjust, cells[1:], widths[1:])
    return "  ".join([name, *numbers]).rstrip()


def _escape(text: str) -> str:
    # A dollar sign alone in its element is never paired up and typeset by MathJax.
    return html.escape(text).replace("$", "<span>$</span>")


def _html_row(tag: str, cells: list[str]) -> str:
    elements = "".join(f"<{tag}>{_escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{elements}</tr>"


class Displayed:
    """Gives a result with `_listing` its text and HTML forms."""

    def _listing(self) -> Listing:
        raise NotImplementedError

    def _text(self) -> _Text:
        if is_traced(self):
            return _Text(f"Traced {type(self).__name__}", header=[""], rows=[], footer="")
        return _as_text(self._listing())

    def __repr__(self) -> str:
        text = self._text()
        table = [text.header, *text.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [_aligned(row, widths) for row in table]
        return "\n".join([text.title, *lines, text.footer]).rstrip()

    def _repr_html_(self) -> str:
        text = self._text()
        rows = [_html_row("th", text.header), *(_html_row("td", row) for row in text.rows)]
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{_escape(text.title)}</p><table>{''.join(rows)}</table>{text.footer}</div>"
        )
