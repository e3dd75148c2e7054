"""The socket, and the answer to each request."""
