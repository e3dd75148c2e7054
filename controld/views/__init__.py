"""Replies as text for people.

The daemon draws them, because loading a table library would take `ctl` longer than all the rest.
"""
