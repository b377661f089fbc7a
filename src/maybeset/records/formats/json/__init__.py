"""JSON Lines, and JSON documents that hold records."""
