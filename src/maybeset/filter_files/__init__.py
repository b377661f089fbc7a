"""Structures in files, fed and asked with the keys of input files and pipes."""
