"""Exact sets on disk, with filters in front: SeenSet, and the index of `dedup`."""
