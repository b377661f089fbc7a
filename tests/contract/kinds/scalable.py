import maybeset as ms
from contract.kind import Kind


def new(capacity, **options):
    """It starts small, so that the suite sees it grow."""
    return ms.ScalableBloomFilter(initial_capacity=capacity // 16 + 1, **options)


KIND = Kind("scalable", new)
