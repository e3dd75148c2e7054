"""Each module has `configure(parser)` and `run(args)`, which may return an exit status."""
