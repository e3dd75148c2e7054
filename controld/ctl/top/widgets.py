"""The parts that the tabs are made of."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import wcwidth
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.screen import ModalScreen
from textual.scroll_view import ScrollView
from textual.strip import Strip

from controld.views.screen import Screen

GUTTER = 2  # Columns for the cursor, left of every line.
MARGINS = GUTTER + 1  # With the scroll bar.
CURSOR = "▶ "


class Row(NamedTuple):
    text: str  # Painted by a view.
    key: object = None  # Lets the cursor stay on a row that moves. None cannot be selected.
    value: Any = None


class Rows(ScrollView, can_focus=True):
    """Painted lines that scroll, with a cursor if any can be selected."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
        Binding("home", "page(-100000)"),
        Binding("end", "page(100000)"),
        Binding("enter", "choose"),
    ]

    class Moved(Message):
        """The cursor is on another row."""

    class Chosen(Message):
        def __init__(self, value: Any) -> None:
            super().__init__()
            self.value = value

    def __init__(self, id: str, focusable: bool = True) -> None:
        super().__init__(id=id)
        self.can_focus = focusable
        self.rows: list[Row] = []
        self.cursor: int | None = None

    @property
    def selected(self) -> Any:
        return None if self.cursor is None else self.rows[self.cursor].value

    def selectable(self) -> list[int]:
        return [number for number, row in enumerate(self.rows) if row.key is not None]

    def show(self, rows: Sequence[Row], from_top: bool = False) -> None:
        """Only the lines that changed are drawn again."""
        before, was_at = self.rows, self.cursor
        self.rows = list(rows)
        choices = self.selectable()
        self.cursor = choices[0] if choices else None
        if was_at is not None and choices and not from_top:
            same = [number for number in choices if rows[number].key == before[was_at].key]
            self.cursor = min(same or choices, key=lambda number: abs(number - was_at))
        if from_top:
            self.scroll_home(animate=False)
        if len(before) != len(rows) or self.cursor != was_at:
            self.virtual_size = Size(0, len(rows))
            self.refresh(layout=True)
            return
        for number, (old, new) in enumerate(zip(before, rows, strict=True)):
            if old.text != new.text:
                self.refresh_line(number)

    def show_text(self, text: str, from_top: bool = False) -> None:
        self.show([Row(line) for line in text.split("\n")] if text else [], from_top)

    def render_line(self, y: int) -> Strip:
        number = self.scroll_offset.y + y
        if number >= len(self.rows):
            return Strip.blank(self.size.width, self.rich_style)
        text = Text.from_ansi(self.rows[number].text, end="")
        gutter = Segment(" " * GUTTER)
        if number == self.cursor:
            text.stylize("bold")
            gutter = Segment(CURSOR, Style(bold=True))
        line = Strip([gutter, *text.render(self.app.console)])
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def select(self, number: int) -> None:
        self.cursor = number
        # The line above comes into view too, since it may be a heading.
        self.scroll_to_region(Region(0, max(number - 1, 0), 1, 2), animate=False, immediate=True)
        self.refresh()
        self.post_message(self.Moved())

    def action_move(self, steps: int) -> None:
        if self.cursor is None:
            self.scroll_relative(y=steps, animate=False)
            return
        choices = self.selectable()
        position = choices.index(self.cursor) + steps
        self.select(choices[min(max(position, 0), len(choices) - 1)])

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_choose(self) -> None:
        if self.cursor is not None:
            self.post_message(self.Chosen(self.selected))

    def on_click(self, event: events.Click) -> None:
        """A click selects a row, and a click on the selected row chooses it."""
        inside = event.get_content_offset(self)
        number = self.scroll_offset.y + inside.y if inside is not None else -1
        if number == self.cursor:
            self.action_choose()
        elif number in self.selectable():
            self.select(number)


class Bar(Rows):
    """One line of labels, each of which may run an action when it is clicked."""

    def __init__(self, id: str) -> None:
        super().__init__(id, focusable=False)
        self.actions: list[tuple[int, str | None]] = []  # Where each label ends.

    def show_labels(self, labels: Sequence[tuple[str, str | None]]) -> None:
        line, self.actions = "", []
        for text, action in labels:
            line += f"{text}  "
            self.actions.append((GUTTER + wcwidth.width(line) - 1, action))
        self.show_text(line)

    async def on_click(self, event: events.Click) -> None:  # type: ignore[override]
        action = next((action for end, action in self.actions if event.x < end), None)
        if action:
            await self.app.run_action(action)


class Menu(ModalScreen[None]):
    """A list in a box. Choosing a row calls its value."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss")]
    MARGINS = 6  # Columns that the box takes from the screen.

    def __init__(self, title: str, rows: Sequence[Row]) -> None:
        super().__init__()
        self.heading, self.rows = title, rows

    def compose(self) -> ComposeResult:
        menu = Rows("menu")
        menu.border_title = Text(self.heading)
        menu.border_subtitle = "Esc closes"
        widths = [wcwidth.width(row.text) for row in self.rows]
        menu.styles.width = max([*widths, len(self.heading)]) + self.MARGINS
        menu.styles.height = len(self.rows) + 2
        menu.show(self.rows)
        yield menu

    def on_rows_chosen(self, message: Rows.Chosen) -> None:
        message.stop()
        action: Callable[[], object] = message.value
        self.dismiss()
        self.app.call_later(action)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss()


def hint(screen: Screen, key: str, meaning: str, press: str | None = None) -> tuple[str, str]:
    """A label for the bottom line. A click on it presses the key."""
    text = f"{screen.paint(key, bold=True)} {screen.dim(meaning)}"
    return text, f"simulate_key({press or key.lower()!r})"
