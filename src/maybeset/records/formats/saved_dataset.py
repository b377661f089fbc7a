"""The JSON files that `datasets`' `save_to_disk` keeps beside its Arrow files.

They are sources of no records, so that an output folder has them too and loads as the input did.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from maybeset.errors import InputError
from maybeset.records.contract import Block, Writer
from maybeset.records.formats.stored import StoredFile

STATE, INFO, DICTIONARY = "state.json", "dataset_info.json", "dataset_dict.json"
_MOST_BYTES = 64 << 20
# They describe the rows as they were. Given no fingerprint, `datasets` makes one from the data;
# given the old one, it could answer `map` from what it had cached for the input.
_OUTDATED = {STATE: ["_fingerprint"], INFO: ["splits", "dataset_size", "size_in_bytes"]}


@dataclass
class DatasetDescription(StoredFile):
    def blocks(self) -> Iterator[Block]:
        return iter(())

    def content(self) -> dict[str, Any]:
        if (self.size_bytes or 0) > _MOST_BYTES:
            raise InputError(f"{self.name} is over the limit of {_MOST_BYTES >> 20} MiB")
        with self.open() as file:
            try:
                return dict(json.loads(file.read()))
            except (ValueError, TypeError, RecursionError) as error:
                raise InputError(
                    f"{self.name} is damaged; save the data set again, or name its .arrow files"
                ) from error

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        content = self.content()
        outdated = _OUTDATED.get(self.output_name.rpartition("/")[2], [])
        content |= {key: None for key in outdated if key in content}
        return _Writer(sink, json.dumps(content, indent=2).encode())


@dataclass
class _Writer:
    sink: BinaryIO
    content: bytes

    def write(self, rendered: Any) -> None:
        raise TypeError("a data set's description has no records")

    def finish(self) -> bool:
        self.sink.write(self.content)
        return True
