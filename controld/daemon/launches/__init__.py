"""The running launches: their processes, and what their sessions are doing."""
