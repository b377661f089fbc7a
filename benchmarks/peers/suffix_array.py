"""pydivsufsort's suffix array and LCP array of a file: suffix_array.py TEXT SECONDS.

It writes to SECONDS the time of those two calls alone.
"""

import sys
import time
from pathlib import Path

import numpy as np
from pydivsufsort import divsufsort, kasai

if __name__ == "__main__":
    text = np.fromfile(sys.argv[1], np.uint8)
    start = time.perf_counter()
    shared = kasai(text, divsufsort(text))
    Path(sys.argv[2]).write_text(str(time.perf_counter() - start))
    assert len(shared) == len(text)
