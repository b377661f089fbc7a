"""Builds, edits and queries .mset files with the keys of input files and pipes."""
