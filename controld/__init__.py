"""turnout's daemon and its client."""
