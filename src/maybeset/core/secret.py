"""Derives a hash key and a stored check value from a user's `secret=`."""

from typing import NamedTuple

from maybeset.errors import IncompatibleError

MIN_SECRET_BYTES = 16


class Secret(NamedTuple):
    hash_key: bytes
    """SipHash's key. It is never stored."""
    check: str
    """A value that is stored with a structure, to tell a wrong secret from the right one."""

    def __repr__(self) -> str:
        return "Secret(...)"


def derive(secret: bytes | None) -> Secret | None:
    if secret is None:
        return None
    if not isinstance(secret, bytes | bytearray | memoryview):
        raise TypeError(f"secret must be bytes, not {type(secret).__name__}")
    if len(material := bytes(secret)) < MIN_SECRET_BYTES:
        raise ValueError(f"secret needs at least {MIN_SECRET_BYTES} bytes, not {len(material)}")
    from hashlib import blake2b

    digest = blake2b(material, digest_size=32, person=b"maybeset").digest()
    return Secret(digest[:16], digest[16:].hex())


def require_match(name: str, stored_check: str | None, secret: Secret | None) -> None:
    """Refuses a secret other than the one that `name` was made with."""
    if stored_check == (secret and secret.check):
        return
    if secret is None:
        raise IncompatibleError(f"{name} was made with a secret, and none was given")
    if stored_check is None:
        raise IncompatibleError(f"{name} was made without a secret, and one was given")
    raise IncompatibleError(f"{name} was made with another secret than the one given")
