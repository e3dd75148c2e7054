"""Colours, as numbers in the terminal's palette of 256, and three ways to apply them to text."""

# All are of middling brightness, to be readable on a light theme and on a dark one.
ACCOUNTS = (33, 170, 37, 173, 99, 70, 168, 68, 137, 134)
GREEN = 71
YELLOW = 172
ORANGE = 202
RED = 196
GREY = 244
TRACK = 243  # Borders, and the empty part of a bar.


def of_account(colour: int | None) -> int:
    """An account is given a number when it is first seen, and so keeps its colour."""
    return GREY if colour is None else ACCOUNTS[colour % len(ACCOUNTS)]


def of_percent(percent: float) -> int:
    """Shows how much of a limit is used."""
    if percent >= 100:
        return RED
    if percent >= 95:
        return ORANGE
    return YELLOW if percent >= 80 else GREEN


def plain(text: str, colour: int | None = None, bold: bool = False) -> str:
    return text


def ansi(text: str, colour: int | None = None, bold: bool = False) -> str:
    codes = ["1"] if bold else []
    if colour is not None:
        codes.append(f"38;5;{colour}")
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if codes and text else text


def tmux(text: str, colour: int | None = None, bold: bool = False) -> str:
    styles = ["bold"] if bold else []
    if colour is not None:
        styles.append(f"fg=colour{colour}")
    text = text.replace("#", "##")  # tmux would read a single # as the start of a format.
    return f"#[{','.join(styles)}]{text}#[default]" if styles else text
