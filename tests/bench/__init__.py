"""Benchmarks. A figure is a ratio to something measured in the same run, or a plain amount."""
