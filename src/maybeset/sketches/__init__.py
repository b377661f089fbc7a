"""Counts in fixed memory."""
