"""Target: the TOML file of a pipeline."""

import json

import maybeset as ms
from fuzz.mutation import edited, lying

STEPS = [
    {"mode": "exact", "field": "url", "normalize": "url", "keep": "max:date"},
    {"mode": "near", "field": ["q", "a"], "threshold": 0.7, "ngram": 3, "against": "old"},
    {"mode": "decontaminate", "against": ["a.jsonl"], "min-overlap": 0.5, "rephrased": True},
    {"mode": "paragraph", "min_count": 3},
    {"mode": "ngram", "approximate": 0.01, "ngram": 13, "threshold": 0.8},
    {"mode": "substring", "min_words": 30, "boundary": "word", "code": True},
]


def _value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_value(own)}" for name, own in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if value is None:  # TOML has no null, and JSON has no dates.
        return "2024-12-31"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def _toml(steps):
    if not (isinstance(steps, list) and all(isinstance(step, dict) for step in steps)):
        return f"step = {_value(steps)}".encode()
    return "".join(
        "[[step]]\n" + "".join(f"{name} = {_value(value)}\n" for name, value in step.items())
        for step in steps
    ).encode()


def pipeline_file(folder):
    """A file is refused by its name, or gives steps whose rules a state can hold as JSON."""
    (path := folder / "steps.toml").write_bytes(_toml(STEPS))
    assert len(ms.Pipeline.load(path).steps) == len(STEPS)

    def attempt(rng):
        steps = rng.choice([STEPS, [rng.choice(STEPS)], rng.sample(STEPS, 2)])
        if rng.random() < 0.4:
            path.write_bytes(edited(rng, _toml(steps)))
        else:
            path.write_bytes(_toml(lying(rng, {"step": steps}).get("step", [])))
        try:
            pipeline = ms.Pipeline.load(path)
        except ms.InputError as error:
            assert str(error).startswith(f"{path}: ")
            raise
        for step in pipeline.steps:
            json.dumps(step.rules(), allow_nan=False)

    return attempt


TARGETS = {"pipeline-file": pipeline_file}
