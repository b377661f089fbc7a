"""Guava's and Spark's Bloom filters."""
