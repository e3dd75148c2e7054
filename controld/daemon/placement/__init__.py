"""Answering a shim: which account, whether to fall back, and the plan that it carries out."""
