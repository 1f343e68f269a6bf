"""A run's status on a terminal's screen: progress, curves and a table, drawn by Rich."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import IO

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from singe._text import printable
from singe.trainer._log import Curves
from singe.trainer._monitor import Standing
from singe.trainer._reporting.braille import plot
from singe.trainer._reporting.panels import STEPS, colours_of
from singe.trainer._reporting.status import Status
from singe.trainer._reporting.text import clock, figure_lines, formatted

_COLOURS = {STEPS: "bright_black", "train": "bright_blue"}
_VALID_COLOURS = ("yellow", "green", "magenta", "cyan", "red")
_PLOT_WIDTH, _PLOT_HEIGHTS = 38, (7, 14)  # at least, and at least and most; with the frame


@contextlib.contextmanager
def live_dashboard(file: IO[str], stays: bool) -> Iterator[Callable[[Status], None]]:
    """Gives a function that redraws it. What the program prints meanwhile appears above it."""
    with Live(
        console=Console(file=file), auto_refresh=False, transient=not stays,
        vertical_overflow="crop", redirect_stdout=sys.stdout.isatty(),
    ) as live:  # fmt: skip
        yield lambda status: live.update(Dashboard(status), refresh=True)


class Dashboard:
    """It fills the width, and shows as many plots as the height has room for."""

    def __init__(self, status: Status) -> None:
        self._status = status
        self._colours = colours_of(status.panels, _COLOURS, _VALID_COLOURS)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        status, width = self._status, options.max_width
        heading = [self._progress(), *self._facts(width)]
        room = options.size.height - len(heading) - 2  # for a line of the program's, and the cursor
        table = self._table(width, most_rows=max(room - _PLOT_HEIGHTS[0], room // 2) - 1)
        yield from heading
        if status.panels:
            yield from self._plots(width, room - (table.row_count + 1 if table.row_count else 0))
        if table.row_count:
            yield table

    def _progress(self) -> RenderableType:
        status = self._status
        step, total = status.step, status.total_steps
        count = (
            f"step {step:,}/{total:,} {min(step / total, 1):4.0%}" if total else f"step {step:,}"
        )
        title, done, of = status.activity
        if title.startswith(("validation", "evaluation", "prediction")):
            title += f", {done}/{of}" if of else f", {done}"
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(no_wrap=True)
        line.add_column(ratio=1)
        line.add_column(no_wrap=True)
        bar = ProgressBar(total, step, complete_style="bright_blue") if total else ""
        line.add_row(_text(title, "bold"), bar, _text(count))
        return line

    def _facts(self, width: int) -> list[RenderableType]:
        status, facts = self._status, []
        if status.seconds is not None:
            facts.append(f"{clock(status.seconds)} so far")
        if speed := status.speed:
            if status.total_steps:
                facts.append(f"{clock(max(status.total_steps - status.step, 0) / speed)} left")
            facts.append(f"{speed:,.1f} steps/s" if speed >= 1 else f"{1 / speed:.1f} s a step")
        if status.memory is not None:
            facts.append(f"{status.memory:,.0f} MiB on {status.device}")
        room = width - sum(len(fact) + 3 for fact in facts)
        if status.name and room > 8:
            name = printable(status.name)
            facts.append(name if len(name) <= room else f"…{name[1 - room :]}")
        return [
            _text(" · ".join(facts), "dim"),
            *map(_text, figure_lines(status.figures, width)[:3]),
        ]

    def _plots(self, width: int, room: int) -> Iterator[RenderableType]:
        panels, (least, most) = list(self._status.panels.items()), _PLOT_HEIGHTS
        columns = max(min(width // _PLOT_WIDTH, len(panels), 4), 1)
        rows = min(-(-len(panels) // columns), room // least)
        for row in range(rows):
            shown, line = panels[row * columns : (row + 1) * columns], Table.grid()
            size = width // columns, min(room // rows, most)
            line.add_row(*(self._plot(name, curves, *size) for name, curves in shown))
            yield line

    def _plot(self, name: str, curves: Curves, width: int, height: int) -> RenderableType:
        colours = self._colours if len(curves) > 1 else self._colours | {STEPS: _COLOURS["train"]}
        lines = plot([(curves[split], colours[split]) for split in curves], width - 2, height - 2)
        legend = Text(" ").join(_text(split, colours[split]) for split in curves)
        return Panel(
            Text("\n", no_wrap=True).join(lines), title=_text(name, "bold default"),
            title_align="left", subtitle=legend if len(curves) > 1 else None,
            subtitle_align="right", border_style="bright_black", padding=0, width=width,
        )  # fmt: skip

    def _table(self, width: int, most_rows: int) -> Table:
        """A row for each figure, and a column for each split that there is room for."""
        rows: dict[str, dict[str, Standing]] = {}
        for standing in self._status.standings:
            split, _, name = standing.name.partition("/")
            rows.setdefault(name or split, {})[split] = standing
        splits = list(dict.fromkeys(split for row in rows.values() for split in row))
        table = Table(box=None, padding=(0, 1), header_style="bold")
        table.add_column(no_wrap=True, max_width=max(width // 3, 8))
        judged = [each for each in splits if each != "train"] or splits
        if max(map(len, rows), default=0) + 10 * len(splits) + 18 * len(judged) > width:
            judged = []
        for split in splits:
            table.add_column(_text(split, self._colours.get(split, "")), justify="right")
            if split in judged:
                table.add_column("best (step)", justify="right", no_wrap=True)
        for name, row in itertools.islice(rows.items(), max(most_rows, 0)):
            cells = [name]
            for split in splits:
                _, last, best, step = row.get(split) or (None,) * 4
                cells.append("" if last is None else formatted(last))
                if split in judged:
                    cells.append("" if best is None else f"{formatted(best)} ({step:,})")
            table.add_row(*map(_text, cells))
        return table


def _text(words: str, style: str = "") -> Text:
    """Never read as Rich's markup."""
    return Text(printable(words), style, no_wrap=True, overflow="ellipsis")
