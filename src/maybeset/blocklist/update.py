"""A small file that holds every change to a blocklist since that blocklist was built.

An update has two fuse filters. One holds the entries that were withdrawn, and hides them in the
base's filter. The other holds the entries that were added. So a key is listed if

    key in added or (key in base and key not in withdrawn)

The filter of withdrawn entries has false positives, which would hide entries that are still
listed. The publisher finds all of those and puts them into the filter of added entries, so no
listed entry is ever passed, and the withdrawn ones need only short fingerprints.
"""

import math
import re
from typing import Any, NoReturn, Self

import numpy as np
import numpy.typing as npt

from maybeset._native import blocklist as native
from maybeset._native.fuse import Fuse
from maybeset.blocklist.compiled import (
    CompiledLists,
    date_param,
    pack_effects,
    unpack_effects,
)
from maybeset.blocklist.expressions import max_probes, pack_shapes, unpack_shapes
from maybeset.blocklist.list_report import ListReport
from maybeset.blocklist.rules import Effect
from maybeset.core.keys import Mask
from maybeset.core.structure import Layout, Structure
from maybeset.errors import IncompatibleError
from maybeset.filters import fuse, packed
from maybeset.storage import container

EXTRA_ERROR = 0.1
"""An update raises its base's error rate by at most this fraction."""
_VERSION = 1


class BlocklistUpdate(Structure, Fuse):
    """Holds every change between the lists that a base was built from and newer lists.

    Make one with `Blocklist.build_update`, publish it with `save`, and apply it with
    `Blocklist.load(base, update=...)`. It fits that one base, and replaces every earlier update
    for it. It cannot change once built.
    """

    _kind = "blocklist-update"
    report: ListReport | None = None
    """What `build_update` read and skipped in the new lists. It is None for a loaded update."""
    new_base_bytes: int | None = None
    """The file size of a new base for the same lists. It is None for a loaded update."""

    def __init__(self, *arguments: object, **options: object) -> None:
        raise TypeError("make a BlocklistUpdate with Blocklist.build_update")

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        params = layout.params
        if params["version"] != _VERSION:
            raise IncompatibleError(
                f"this update has version {params['version']}, and this maybeset reads version "
                f"{_VERSION}; upgrade maybeset"
            )
        _, withdrawn, new_shapes, effect_shapes, effects = layout.sections
        if not re.fullmatch("[0-9a-f]{16}", params["base"]):
            raise ValueError("it does not name its base")
        if not all(
            type(params[name]) is int and params[name] >= 0 for name in ("entries", "added")
        ):
            raise ValueError("its counts are not whole numbers")
        # Each of these raises if its part is invalid.
        fuse.FuseFilter._from_layout(Layout(params["withdrawn"], (withdrawn,), layout.secret))
        unpack_shapes(new_shapes)
        unpack_shapes(effect_shapes)
        unpack_effects(effects)
        date_param(params.get("date"))
        return super()._from_layout(layout)

    @property
    def base_checksum(self) -> str:
        """The `checksum` of the blocklist that this update is for."""
        return str(self._params["base"])

    @property
    def date(self) -> str | None:
        """When the update was made, in ISO 8601, or None if its publisher gave no date."""
        return self._params.get("date")

    @property
    def added_count(self) -> int:
        """The number of blocking entries that the new lists have and the base lacks."""
        return int(self._params["added"])

    @property
    def withdrawn_count(self) -> int:
        """The number of blocking entries that the base has and the new lists lack."""
        return int(self._params["withdrawn"]["keys"])

    def __contains__(self, url: object, /) -> NoReturn:
        raise TypeError("an update cannot be checked alone; use Blocklist.load(base, update=...)")

    def _may_have_added(self, key: str) -> bool:
        """Looks a key up in the filter of added entries."""
        return bool(Fuse.__contains__(self, key))  # type: ignore[operator]

    def _repr_fields(self) -> dict[str, object]:
        names = "base_checksum", "added_count", "withdrawn_count", "date"
        return {name: getattr(self, name) for name in names}


def checksum_of(base: Layout) -> str:
    """Returns the checksum of a blocklist's sections, as its file's header has it, in hex."""
    header = container.serialize(container.Contents("blocklist", {}, base.sections))[0]
    return f"{container.ContainerHeader.unpack(header, 'the base').payload_checksum:016x}"


def is_built_from(base: Layout, lists: CompiledLists) -> bool:
    """Returns whether a blocklist holds exactly the blocking entries of `lists`.

    The same entries always give the same filter, so this builds the filter again and compares.
    Looking each entry up would accept wrong lists at the base's error rate.
    """
    rebuilt = fuse._build(lists.hashes, 2.0 ** -base.params["fingerprint_bits"], base.secret)
    return bool(rebuilt.params["keys"] == base.params["keys"]) and np.array_equal(
        rebuilt.sections[0], base.sections[0]
    )


def make_update(
    base: Layout, old: CompiledLists, new: CompiledLists, dated: dict[str, str]
) -> BlocklistUpdate:
    """Builds the update that turns `base`, which was built from `old`, into a list of `new`.

    `dated` is the result of `date_param`.
    """
    _, packed_shapes, packed_effect_shapes, packed_effects = base.sections
    base_shapes = unpack_shapes(packed_shapes)
    new_shapes = set(new.shapes) - base_shapes
    new_base = new.to_layout(base.params["error_rate"], dated)

    # A check tries the added entries for every shape, but the base's filter only for the base's.
    base_rate = max_probes(packed_shapes) * 2.0 ** -base.params["fingerprint_bits"]
    added_rate = EXTRA_ERROR * base_rate / max_probes(pack_shapes(base_shapes | new_shapes))

    still_listed = fuse._build(new.hashes, packed.LOWEST_ERROR_RATE, base.secret)
    withdrawn_hashes = old.hashes[~_contains(still_listed, old.hashes)]
    withdrawn_rate = _cheapest_rate(len(withdrawn_hashes), len(new.hashes), added_rate)
    withdrawn = fuse._build(withdrawn_hashes, withdrawn_rate, base.secret)

    has_base_shape = np.array([shape in base_shapes for shape in new.shapes])[new.shape_indexes]
    is_found = has_base_shape & _contains(base, new.hashes) & ~_contains(withdrawn, new.hashes)
    added = fuse._build(new.hashes[~is_found], added_rate, base.secret)

    entries = new_base.params["keys"]
    params = added.params | {
        "version": _VERSION,
        "base": checksum_of(base),
        "entries": entries,
        "added": entries - (base.params["keys"] - withdrawn.params["keys"]),
        "withdrawn": withdrawn.params,
        **dated,
    }
    sections = (
        *added.sections,
        *withdrawn.sections,
        pack_shapes(new_shapes),
        pack_shapes(new.effect_shapes - unpack_shapes(packed_effect_shapes)),
        pack_effects(_changed_effects(unpack_effects(packed_effects), new.effects)),
    )
    update = BlocklistUpdate._from_layout(Layout(params, sections, base.secret))
    update.report = new.report
    secret_check = base.secret.check if base.secret else None
    contents = container.Contents("blocklist", new_base.params, new_base.sections, secret_check)
    update.new_base_bytes = sum(map(len, container.serialize(contents)))
    return update


def _contains(filter_layout: Layout, hashes: npt.NDArray[np.uint64]) -> Mask:
    return np.frombuffer(native.contains_hashes(filter_layout, hashes), np.bool_)


def _cheapest_rate(withdrawn: int, listed: int, added_rate: float) -> float:
    """Returns the error rate for the filter of withdrawn entries that makes the update smallest.

    With b bits for each withdrawn entry, listed / 2**b false positives must be stored as added
    entries. The sum of both sizes is least where its derivative by b is zero.
    """
    if not withdrawn:
        return 0.5
    added_bits = -math.log2(added_rate)
    return 2.0 ** -max(round(math.log2(math.log(2) * added_bits * listed / withdrawn)), 1)


def _changed_effects(old: dict[str, Effect], new: dict[str, Effect]) -> dict[str, Effect]:
    """Returns the effects that differ. A dropped exception gets BLOCK, which unlisted keys have."""
    return {
        key: new.get(key, Effect.BLOCK) for key in old.keys() | new if old.get(key) != new.get(key)
    }
