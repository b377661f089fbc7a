"""Deduplicating corpora: read, fingerprint, decide, write."""
