"""Targets: the native reader of nested fields."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from support import nested as random_records

from fuzz.mutation import edited
from maybeset.records.formats import nested
from maybeset.records.texts import Texts


def nested_json(make_record, make_options, folder):
    """Any bytes are safe, and valid JSON means what it means to the reference."""

    def attempt(rng):
        whole = random_records.spelled(rng, make_record(rng)).encode()
        for line in whole, *(edited(rng, whole) for _ in range(8)):
            # A bytes object ends in a zero, which would hide a read just past it.
            bare = Texts(np.frombuffer(line, np.uint8).copy(), np.array([0]), np.array([len(line)]))
            results = nested.of_json(bare, options := make_options(rng))
            nested.of_json(bare, replace(options, old_field_rules=False))
            try:
                record = json.loads(line.decode())
            except (ValueError, RecursionError):
                continue
            random_records.compare([record], results, options)

    return attempt


TARGETS = {
    "nested-json": partial(nested_json, random_records.record, random_records.options),
    "auto-json": partial(nested_json, random_records.mixed_record, random_records.auto_options),
}
