"""A package or module for each file format, and the code that they share."""
