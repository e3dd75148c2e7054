"""Carrying work on under another account: the switch machine's drivers, and offers."""
