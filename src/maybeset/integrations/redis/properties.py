"""What a filter can tell without asking the server, alike with and without asyncio."""

from typing import Any, Generic

from maybeset.integrations.redis.description import S
from maybeset.integrations.redis.fixed import FixedBits
from maybeset.integrations.redis.growth import ScalableLayers, WindowLayers
from maybeset.integrations.redis.handle import Handle, WindowHandle


class Properties(Generic[S]):
    _kind: type[S]
    _handle_type: Any = Handle
    _handle: Handle[S]
    _repr_fields: tuple[str, ...]

    @property
    def name(self) -> str:
        """The Redis key that describes the filter."""
        return self._handle.name

    @property
    def error_rate(self) -> float:
        """The promised chance that a key which was never added is reported as present."""
        return float(self._handle.stored.params["error_rate"])

    def __repr__(self) -> str:
        shown = ", ".join(f"{field}={getattr(self, field)}" for field in self._repr_fields)
        return f"{type(self).__name__}({self.name!r}, {shown})"


class FixedProperties(Properties[FixedBits]):
    _kind = FixedBits
    _repr_fields = ("capacity", "error_rate")

    @property
    def capacity(self) -> int:
        """The number of distinct keys up to which `error_rate` holds."""
        return int(self._handle.stored.params["capacity"])


class GrowingProperties(Properties[ScalableLayers]):
    _kind = ScalableLayers
    _repr_fields = ("error_rate", "initial_capacity")

    @property
    def initial_capacity(self) -> int:
        """The number of keys that fit before the filter first grows."""
        return int(self._handle.stored.params["initial_capacity"])


class WindowProperties(Properties[WindowLayers]):
    _kind = WindowLayers
    _handle_type = WindowHandle
    _repr_fields = ("capacity", "error_rate", "window")

    @property
    def capacity(self) -> int:
        """The number of distinct keys in one window that the filter was sized for."""
        return int(self._handle.stored.params["capacity"])

    @property
    def window(self) -> float:
        """The seconds for which a key is certainly remembered after its last `add`."""
        return float(self._handle.stored.params["window"])
