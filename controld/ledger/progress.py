"""How far a long update has come. It is kept in a file, since any process may be doing it."""

import os

NAME = "ledger.progress"


def publish(state: str, fraction: float) -> None:
    with open(f"{state}/{NAME}", "w") as file:
        file.write(f"{fraction:.3f}")


def clear(state: str) -> None:
    if current(state) is not None:
        os.unlink(f"{state}/{NAME}")


def current(state: str) -> float | None:
    try:
        with open(f"{state}/{NAME}") as file:
            return float(file.read())
    except (OSError, ValueError):
        return None
