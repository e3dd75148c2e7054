"""What turnout keeps on disk."""
