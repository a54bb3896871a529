"""Styled lines, tables and the live view, drawn by rich."""

import os
import sys
from collections.abc import Container, Iterable, Sequence

from rich.console import Console, Group, JustifyMethod
from rich.live import Live
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from ..wording import printable

_NO_LIMIT = 1 << 30  # as a width, so that rich neither wraps nor crops
_WIDEST_COLUMN = 40  # on a screen, one long name must not spread every row


def text(content: str = "", style: str = "") -> Text:
    """All text goes through here. Rich finds no markup or emoji codes in a `Text`, nor highlights it."""
    return Text.assemble((printable(content), style))


def is_interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def _console(width: int | None = None) -> Console:
    on_screen = is_interactive()
    has_colour = on_screen and not os.environ.get("NO_COLOR")
    return Console(width=width, color_system="standard" if has_colour else None, force_terminal=on_screen)


def show(*parts: Text | Table, width: int | None = None) -> None:
    """Prints by itself, since rich would end the program with its own exit code on a closed pipe."""
    console = _console(width or _NO_LIMIT)
    with console.capture() as capture:
        console.print(Group(*parts))
    print("\n".join(map(str.rstrip, capture.get().splitlines())), flush=True)


def show_live(views: Iterable[Sequence[Text | Table]]) -> None:
    """Draws each view over the one before. The last stays on the screen."""
    console = _console()
    with Live(console=console, auto_refresh=False) as live:
        for parts in views:
            # The cursor cannot climb back over rows that have scrolled away.
            rows = console.render_lines(Group(*parts), pad=False)[: console.height - 1]
            live.update(SegmentLines(rows, new_lines=True), refresh=True)


def symbol(fancy: str, plain: str) -> str:
    return fancy if fancy.encode(sys.stdout.encoding or "ascii", "ignore") else plain


def bar(fraction: float, length: int = 20) -> Text:
    done = int(min(max(fraction, 0), 1) * length)
    return text(symbol("█", "#") * done, "blue") + text(symbol("░", ".") * (length - done), "dim")


def spaced(*parts: Text) -> Text:
    return text("   ").join(filter(None, parts))


def table(titles: Sequence[str], rows: Iterable[Sequence[Text]], *, numeric: Container[str]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for title in titles:
        widest = _WIDEST_COLUMN if title and is_interactive() else None
        side: JustifyMethod = "right" if title in numeric else "left"
        grid.add_column(text(title.upper()), justify=side, overflow="fold", max_width=widest)
    for row in rows:
        grid.add_row(*row)
    return grid
