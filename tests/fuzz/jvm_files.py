"""Targets: Guava's and Spark's files, which have no checksum, so many damaged ones still load."""

from contextlib import suppress

from jvm.cases import GUAVA, SPARK

import maybeset as ms
from fuzz.mutation import damaged, overwritten


def _target(cases):
    def target(folder):
        files = [case.filled().to_bytes() for case in cases]

        def attempt(rng):
            case, data = rng.choice(cases), rng.choice(files)
            if rng.random() < 0.5:
                data = damaged(rng, data)
            else:
                data = overwritten(rng, data[: len(case.header)]) + data[len(case.header) :]
            (path := folder / "fuzzed.bin").write_bytes(data)
            seen, keys = case.kind.load(path, keys=case.key_type), case.keys[:60]
            assert seen.to_bytes() == data and seen.size_bytes < len(data) + 16
            assert repr(seen) and 0 <= seen.estimated_error_rate <= 1
            assert seen.contains_many(keys).tolist() == [key in seen for key in keys]
            with suppress(ms.FilterFullError):
                seen.update(keys)
                assert (seen | seen.copy()).contains_many(keys).all()

        return attempt

    return target


TARGETS = {"guava-file": _target(GUAVA), "spark-file": _target(SPARK)}
