"""Sessions on disk: where their copies are, whose they are, and moving them."""
