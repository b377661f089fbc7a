"""What a filter can tell without asking the server, alike with and without asyncio."""

from typing import Any, Generic

from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.growth import Forgetting, Growing
from maybeset.integrations.redis.handle import Handle, WindowHandle


class Properties(Generic[S]):
    _kind: type[S]
    _handle_type: Any = Handle
    _handle: Handle[S]
    _shown: tuple[str, ...]

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def error_rate(self) -> float:
        return float(self._handle.stored.params["error_rate"])

    def __repr__(self) -> str:
        shown = ", ".join(f"{field}={getattr(self, field)}" for field in self._shown)
        return f"{type(self).__name__}({self.name!r}, {shown})"


class FixedProperties(Properties[FixedBits]):
    _kind = FixedBits
    _shown = ("capacity", "error_rate")

    @property
    def capacity(self) -> int:
        return int(self._handle.stored.params["capacity"])


class GrowingProperties(Properties[Growing]):
    _kind = Growing
    _shown = ("error_rate", "initial_capacity")

    @property
    def initial_capacity(self) -> int:
        """The keys that fit before it first grows."""
        return int(self._handle.stored.params["initial_capacity"])


class WindowProperties(Properties[Forgetting]):
    _kind = Forgetting
    _handle_type = WindowHandle
    _shown = ("capacity", "error_rate", "window")

    @property
    def capacity(self) -> int:
        """The distinct keys of one window that it was sized for."""
        return int(self._handle.stored.params["capacity"])

    @property
    def window(self) -> float:
        """Seconds."""
        return float(self._handle.stored.params["window"])
