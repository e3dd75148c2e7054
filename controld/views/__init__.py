"""Replies as text for people. The daemon draws them for `ctl`, which would take longer to load a table library."""
