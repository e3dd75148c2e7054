"""`bin/sandbox`: a `World` that people and scripts can use.

The server lives in the sandbox's namespaces. It owns the mocks and starts every command. The
keeper lives outside and holds the sandbox's name. When either ends, the other cleans up.
"""


class Failure(Exception):
    """An error that is shown to the user as it is."""
