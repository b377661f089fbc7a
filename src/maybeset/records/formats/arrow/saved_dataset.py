"""The JSON files that `datasets`' `save_to_disk` keeps beside its Arrow files.

They are sources of no records, so that an output folder has them too and loads as the input did.
"""

import json
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

from maybeset.errors import InputError
from maybeset.records.contract import Block, ReadOptions, Writer
from maybeset.records.formats.stored import StoredFile
from maybeset.records.walking import FoundFile

STATE, INFO, DICTIONARY = "state.json", "dataset_info.json", "dataset_dict.json"
_MOST_BYTES = 64 << 20
# These keys describe the rows as they were, so they are cleared. Given no fingerprint, `datasets`
# makes one from the data; given the old one, it could answer `map` from what it had cached for the
# input.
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
                raise self._damaged() from error

    def shards(self) -> list[str]:
        """Returns the Arrow files that a `state.json` lists."""
        try:
            return [str(entry["filename"]) for entry in self.content()["_data_files"]]
        except (KeyError, TypeError) as error:
            raise self._damaged() from error

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.name} is damaged; save the data set again, or name its .arrow files"
        )

    def writer(self, sink: BinaryIO, *, compress: bool = True) -> Writer:
        content = self.content()
        outdated = _OUTDATED.get(posixpath.basename(self.output_name), [])
        content |= {key: None for key in outdated if key in content}
        if isinstance(features := content.get("features"), dict):
            for field in self.options.added:
                features.setdefault(field.name, field.as_feature)
        return _DescriptionWriter(sink, json.dumps(content, indent=2).encode())


def descriptions(files: Sequence[FoundFile]) -> set[str]:
    """Returns the output names of those files that describe a saved data set."""
    names = {file.output_name for file in files}
    if not any(name.endswith(".arrow") for name in names):
        return set()
    folders = [name.removesuffix(STATE) for name in names if posixpath.basename(name) == STATE]
    found = {f + name for f in folders if f + INFO in names for name in (STATE, INFO)}
    return found and found | {name for name in names if posixpath.basename(name) == DICTIONARY}


def without_caches(files: Sequence[FoundFile], options: ReadOptions) -> list[FoundFile]:
    """Leaves out the Arrow files in a saved data set that are no part of it, as `map` writes.
    Raises InputError if it lacks one that is."""
    described, names = descriptions(files), {file.output_name for file in files}
    shards: dict[str, list[str]] = {}
    for file in files:
        folder, name = posixpath.split(file.output_name)
        if name == STATE and file.output_name in described:
            shards[folder] = DatasetDescription(**vars(file), options=options).shards()
            if lost := [s for s in shards[folder] if posixpath.join(folder, s) not in names]:
                raise InputError(f"{file.name} lists {lost[0]}, which is not there; fetch it again")

    def is_cache(folder: str, name: str) -> bool:
        return name.endswith(".arrow") and folder in shards and name not in shards[folder]

    return [file for file in files if not is_cache(*posixpath.split(file.output_name))]


def training_last(files: Sequence[FoundFile]) -> list[FoundFile]:
    """Puts a `DatasetDict`'s training splits after its others, since the first copy of a record
    stays, and a split for evaluation must not lose it to them."""
    trainings = tuple(
        name.removesuffix(DICTIONARY) + "train"
        for name in descriptions(files)
        if posixpath.basename(name) == DICTIONARY
    )
    return sorted(files, key=lambda file: file.output_name.startswith(trainings))


@dataclass
class _DescriptionWriter:
    sink: BinaryIO
    content: bytes

    def write(self, rendered: Any) -> None:
        raise TypeError("a data set's description has no records")

    def finish(self) -> bool:
        self.sink.write(self.content)
        return True
