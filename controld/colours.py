"""Colours. Each account keeps one for life, and a window's says how full it is."""

ACCOUNTS = (39, 170, 43, 215, 105, 149, 211, 75, 180, 141)
GREEN, YELLOW, ORANGE, RED, GREY, TRACK = 71, 178, 208, 196, 245, 239


def of_account(colour: int | None) -> int:
    return GREY if colour is None else ACCOUNTS[colour % len(ACCOUNTS)]


def of_percent(percent: float) -> int:
    return (
        RED if percent >= 100 else ORANGE if percent >= 95 else YELLOW if percent >= 80 else GREEN
    )


def plain(text: str, colour: int | None = None, bold: bool = False) -> str:
    return text


def ansi(text: str, colour: int | None = None, bold: bool = False) -> str:
    codes = ["1"] * bold + [f"38;5;{colour}"] * (colour is not None)
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if codes and text else text


def tmux(text: str, colour: int | None = None, bold: bool = False) -> str:
    styles = ["bold"] * bold + [f"fg=colour{colour}"] * (colour is not None)
    text = text.replace("#", "##")
    return f"#[{','.join(styles)}]{text}#[default]" if styles else text
