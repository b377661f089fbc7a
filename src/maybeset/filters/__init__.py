"""Filters: they answer "no" for certain and "maybe" at a chosen error rate."""
