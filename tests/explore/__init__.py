"""Seeded random walks over the real CLIs, with turnout and without. See docs/explorer.md."""
