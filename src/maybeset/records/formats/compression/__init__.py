"""Reads and writes gzip, zstd, xz and bzip2."""
