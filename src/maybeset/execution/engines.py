"""The choice between this machine and a Ray cluster."""

from typing import Literal, TypeAlias

from maybeset.core.arguments import one_of

EngineName: TypeAlias = Literal["local", "ray"]


def uses_ray(engine: EngineName, ray_address: str | None) -> bool:
    """Checks the two options that every command which can run on Ray has."""
    one_of("engine", engine, EngineName)
    if ray_address is not None and engine != "ray":
        raise ValueError("--ray-address is for --engine ray; give both")
    return engine == "ray"
