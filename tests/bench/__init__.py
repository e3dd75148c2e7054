"""Benchmarks. Every figure is a ratio to something that is measured in the same run, or a plain measurement."""
