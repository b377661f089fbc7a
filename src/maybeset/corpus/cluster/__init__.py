"""The Ray engine: tasks without state, which Ray may run again at any time.

The input is cut into consecutive shares, one for each lane of a `Mesh`. Lanes read and fingerprint
their shares, exchange fingerprints by hash to learn their verdicts, then read again and write.
"""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ImportError('this needs Ray; install it with pip install "maybeset[ray]"')
