"""What people do in a terminal session. Each module adds its actions to the table."""

from . import conversations, plain_commands, settings, switches, talking, work
from .table import ACTIONS

__all__ = ["ACTIONS", "conversations", "plain_commands", "settings", "switches", "talking", "work"]
