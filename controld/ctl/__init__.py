"""The client. Each command is one module in `commands`, imported only when it is called."""
