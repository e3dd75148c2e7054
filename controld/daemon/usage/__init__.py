"""Each account's limits: the readings, and the probes that ask the CLIs for them."""
