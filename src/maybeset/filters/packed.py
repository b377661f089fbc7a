"""Arrays of fingerprints at any width; native/kernel/filters/packed_fields.hpp reads them."""

MAX_FIELD_BITS = 57
# A fingerprint for this rate, and what is stored with it, fit one field.
LOWEST_ERROR_RATE = 1e-15


def size_bytes(bits: int) -> int:
    """Returns the bytes for so many bits, plus eight to read the last field as a word."""
    return -(-bits // 8) + 8
