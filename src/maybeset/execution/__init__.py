"""Runs work on threads or on Ray. It knows nothing of records."""
