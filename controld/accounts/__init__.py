"""The accounts on this machine: the config, what discovery found, and who is signed in."""
