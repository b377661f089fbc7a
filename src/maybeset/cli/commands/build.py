"""`maybeset build`."""

from typing import Annotated, Literal

import typer

from maybeset.cli import engines, keyed, reading
from maybeset.cli.notes import tell

app = typer.Typer()


@app.command()
def build(
    context: typer.Context,
    inputs: reading.Inputs = None,
    *,
    output: keyed.Output,
    kind: Annotated[
        Literal["bloom", "scalable", "classic", "counting", "cuckoo", "fuse", "window"],
        typer.Option(
            metavar="NAME", help="bloom, scalable, classic, counting, cuckoo, fuse or window."
        ),
    ] = "bloom",
    error_rate: Annotated[
        float, typer.Option(metavar="P", help="The chance of a false positive.")
    ] = 0.01,
    capacity: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="The distinct keys to make room for, such as 1e9.",
            show_default="those of the input",
        ),
    ] = None,
    window: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long a window filter holds a key.")
    ] = None,
    secret_file: keyed.SecretFile = None,
    field: keyed.Field = None,
    format: reading.Format = None,
    records: reading.Records = None,
    encoding: reading.Encoding = "utf-8",
    missing: reading.Missing = None,
    no_header: reading.NoHeader = False,
    quoting: reading.Quoting = "auto",
    whole_files: reading.WholeFiles = False,
    on_error: keyed.OnError = "stop",
    workers: reading.Workers = None,
    engine: engines.Engine = "local",
    ray_address: engines.RayAddress = None,
) -> None:
    """Build a filter of the keys in files or a pipe.

    Without --capacity the filter is sized for these keys, and has no room for more.

    Examples:
        maybeset build ids.txt -o ids.mset --error-rate 1e-6
        maybeset build crawl/ --field meta.url -o urls.mset --capacity 1e9
    """
    from maybeset.core.arguments import positive_int
    from maybeset.execution.engines import uses_ray
    from maybeset.filter_files import building, describing

    layout = keyed.InputLayout(
        field, format, records, encoding, missing, no_header, quoting, whole_files
    )
    reader = keyed.key_reader(inputs, layout, on_error, workers)
    context.with_resource(keyed.limit_access_to(reader.sources, inputs))
    keys = None if capacity is None else positive_int("--capacity", capacity)
    recipe = building.FilterOptions(kind, error_rate, keys, window, keyed.read_secret(secret_file))
    if uses_ray(engine, ray_address):
        from maybeset.filter_files import on_ray

        built = on_ray.build_file(output, recipe, reader, ray_address, workers)
    else:
        built = building.build_file(output, recipe, reader)
    tell(*reader.skip_notes(), describing.summary(output, built))
