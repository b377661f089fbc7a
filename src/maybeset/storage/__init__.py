"""Memory, atomic writes and the .mset container."""
