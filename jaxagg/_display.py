"""Shows a result as a table, in text and in notebooks."""

import html
from collections.abc import Sequence
from typing import NamedTuple

MAX_ROWS = 20


class Listing(NamedTuple):
    """A title over a table, whose first column is text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


class Displayed:
    """Gives a result with `_listing` its text and HTML forms."""

    def _listing(self) -> Listing:
        raise NotImplementedError

    def _cells(self) -> tuple[str, list[list[str]], str]:
        title, header, rows = self._listing()
        cells = [[_cell(value) for value in row] for row in [header, *rows[:MAX_ROWS]]]
        return title, cells, f"... and {len(rows) - MAX_ROWS} more" * (len(rows) > MAX_ROWS)

    def __repr__(self) -> str:
        title, cells, more = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        return "\n".join([title, *lines, more]).rstrip()

    def _repr_html_(self) -> str:
        def text(cell: str) -> str:
            # A dollar sign alone in its element is never paired up and typeset by MathJax.
            return html.escape(cell).replace("$", "<span>$</span>")

        title, cells, more = self._cells()
        rows = (
            "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th"] + ["td"] * len(cells), cells, strict=False)
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{text(title)}</p><table>{''.join(rows)}</table>{more}</div>"
        )
