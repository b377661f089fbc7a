"""A gate puts a filter in front of a slow store, and skips look-ups of keys that the store lacks.

`gate.py` and `lookups.py` have the public calls. A *tracker* (`tracking.py`) wraps the filter and
knows whether it is *complete*, which means that it holds every key of the store. `refiller.py`
makes it complete by reading the store's keys, which is a *fill*. `audit.py` checks a sample of the
filter's answers against the store, and `doubts.py` lists the reasons to distrust a complete filter.
"""

from maybeset.gate.gate import Gate
from maybeset.gate.lookups import GateStats
from maybeset.gate.tracker_choice import is_shared
from maybeset.gate.tracking import KeyFilter

__all__ = ["Gate", "GateStats", "KeyFilter", "is_shared"]
