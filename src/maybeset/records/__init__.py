"""Reads and writes the records of files, folders, URLs and pipes, for every command."""
