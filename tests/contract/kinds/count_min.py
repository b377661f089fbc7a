import maybeset as ms
from contract.kind import Kind

KIND = Kind(
    "count-min",
    lambda capacity, **options: ms.CountMinSketch(1 / capacity, 0.02, **options),
    is_filter=False,
    answers=lambda sketch, keys: [sketch.count(key) for key in keys],
)
