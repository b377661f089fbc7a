"""Checks the types in stored JSON before it is used, since a valid checksum can be forged."""

from typing import Any

# A stored count is small enough that the sum of a few stays within 64 bits.
COUNT = range(1 << 60)


def fits(value: Any, shape: Any) -> bool:
    """Returns whether a JSON value has the given shape.

    A shape is a type, a range of integers, None, a tuple of alternatives, a list of the items'
    shape, or a dict of the fields' shapes. `...` stands for a field that is absent.
    """
    match shape:
        case tuple():
            return any(fits(value, one) for one in shape)
        case range():
            return type(value) is int and value in shape
        case [item_shape]:
            return type(value) is list and all(fits(item, item_shape) for item in value)
        case dict():
            return (
                type(value) is dict
                and value.keys() <= shape.keys()
                and all(fits(value.get(name, ...), field) for name, field in shape.items())
            )
    return value is shape if shape in (None, ...) else type(value) is shape
