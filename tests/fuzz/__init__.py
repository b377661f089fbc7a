"""Seeded mutations of everything that maybeset parses. `make fuzz` runs them under sanitizers."""
