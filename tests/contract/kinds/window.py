import maybeset as ms
from contract.kind import Kind


def new(capacity, **options):
    """It starts small, so that the suite sees it grow."""
    return ms.WindowFilter(capacity // 8 + 1, window=60, **options)


KIND = Kind("window", new, clocked=True)
