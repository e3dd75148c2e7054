"""Choosing events by the text of their JSON, in the same way in SQLite and for a live stream.

An older SQLite lacks the JSON functions. A match is exact all the same: inside any field's value,
the quotes of a mark such as `"kind":"end"` would be escaped.
"""

from collections.abc import Sequence

from controld import protocol
from controld.model import Event

# A condition holds if, for any one of its options, the text has all of that option's marks.
Condition = list[list[str]]


def mark(field: str, value: object) -> str:
    return f'"{field}":{protocol.dumps(value)}'


class EventFilter:
    def __init__(
        self,
        kinds: Sequence[str] | None = None,
        accounts: Sequence[tuple[str, str]] | None = None,
        directory: str | None = None,
        label: str | None = None,
        subcommands: bool = True,
    ) -> None:
        """`accounts` are pairs of a provider and a name."""
        self._conditions: list[Condition] = []
        self._barred = None if subcommands else mark("subcommand", True)
        if kinds:
            self._conditions.append([[mark("kind", kind)] for kind in dict.fromkeys(kinds)])
        if accounts:
            self._conditions.append(
                [
                    [mark("provider", provider), mark(field, name)]
                    for provider, name in accounts
                    for field in ("account", "to")
                ]
            )
        if directory:
            below = mark("cwd", directory.rstrip("/") + "/").removesuffix('"')
            self._conditions.append([[mark("cwd", directory)], [below]])
        if label is not None:
            self._conditions.append([[mark("label", label)]])

    def accepts(self, event: Event) -> bool:
        text = protocol.dumps(event)
        if self._barred and self._barred in text:
            return False
        return all(
            any(all(each in text for each in option) for option in condition)
            for condition in self._conditions
        )

    def sql(self) -> tuple[str, list[str]]:
        """An expression over the column `event`, and the values for its placeholders."""
        parts, values = ["1"], []
        if self._barred:
            parts.append("NOT instr(event, ?)")
            values.append(self._barred)
        for condition in self._conditions:
            options = (" AND ".join("instr(event, ?)" for _ in option) for option in condition)
            parts.append(f"({' OR '.join(options)})")
            values += [each for option in condition for each in option]
        return " AND ".join(parts), values
