"""Comparing and quoting names. Nothing here depends on the system, so the rules may use it."""


def fold(name: str) -> str:
    """What is left of a name without letter case and the choice of how to encode an accent."""
    if name.isascii():
        return name.lower()
    import unicodedata  # Loading it would slow every report.

    return unicodedata.normalize("NFC", name.casefold())


def quote(word: str) -> str:
    """A word for a suggested command. Unlike shlex, it leaves the letters of other scripts bare."""
    if word and all(character.isalnum() or character in "_@%+=:,./-" for character in word):
        return word
    return "'" + word.replace("'", "'\\''") + "'"
