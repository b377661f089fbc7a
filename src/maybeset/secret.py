"""Stored pickles of structures with a secret name `maybeset.secret.Secret`."""

from maybeset.core.secret import Secret

__all__ = ["Secret"]
