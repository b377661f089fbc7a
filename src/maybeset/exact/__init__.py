"""Exact answers, with a filter in front."""
