"""Memory, files that are written whole or only grow, locks, and the .mset container."""
