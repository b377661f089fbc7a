"""Arrow types: which hold text, and how to change those within a nested one."""

from collections.abc import Callable

import pyarrow as pa

TEXT_TYPES = (
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view()),
)


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Returns `kind` with `change` applied, in order, to each leaf type within it."""

    def field(child: pa.Field) -> pa.Field:
        return child.with_type(with_leaves(child.type, change))

    if isinstance(kind, pa.BaseExtensionType):
        storage = with_leaves(kind.storage_type, change)
        return kind if storage == kind.storage_type else storage
    if pa.types.is_struct(kind):
        return pa.struct(list(map(field, kind)))
    if pa.types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(field(kind.value_field), kind.list_size)
    if pa.types.is_large_list(kind):
        return pa.large_list(field(kind.value_field))
    if pa.types.is_list(kind):
        return pa.list_(field(kind.value_field))
    return change(kind)


def has_type(kind: pa.DataType, wanted: Callable[[pa.DataType], bool]) -> bool:
    """Tells whether `kind`, or a type anywhere within it, is `wanted`."""
    if isinstance(kind, pa.BaseExtensionType):
        inner = [kind.storage_type]
    elif pa.types.is_dictionary(kind):
        inner = [kind.value_type]
    else:
        inner = [kind.field(at).type for at in range(kind.num_fields)]
    return wanted(kind) or any(has_type(own, wanted) for own in inner)


def without_view(kind: pa.DataType) -> pa.DataType:
    """Returns the plain type for a view type. A plain array's buffers hold only its own values."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
