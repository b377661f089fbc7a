"""Random pipelines and corpora for them, and the result of their steps' commands run in turn."""

import csv
import gzip
import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import maybeset as ms
from maybeset.corpus.steps.step import Step
from support.corpora import documents, sentence, write_jsonl

SUFFIXES = ["jsonl", "jsonl.gz", "csv", "parquet", "json"]
KEEPS = ["first", "first", "max:score", "min:score", "longest"]


def pages(rng, count):
    """Records that repeat one another's addresses, texts, lines and passages."""
    texts = documents(rng.randrange(10**6), count)
    for at in rng.sample(range(1, count), count // 5):
        texts[at] = f"{rng.choice(texts[:at])} {sentence(rng, rng.randint(1, 4))}"
    hosts = ["https://a.example/", "https://A.example/"]
    return [
        {
            "id": f"p{at}",
            "url": f"{rng.choice(hosts)}{rng.randrange(2 * count)}",
            "text": "" if rng.random() < 0.03 else text,
            "score": rng.randrange(5),
        }
        for at, text in enumerate(texts)
    ]


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=25)
    elif path.suffix == ".csv":
        with open(path, "w", newline="") as file:
            (writer := csv.DictWriter(file, list(records[0]))).writeheader()
            writer.writerows(records)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        path.write_bytes(gzip.compress(lines) if path.suffix == ".gz" else lines)


def load(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".csv":
        with open(path, newline="") as file:
            return list(csv.DictReader(file))
    if path.suffix == ".json":
        return json.loads(path.read_text())
    lines = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return list(map(json.loads, lines.splitlines()))


def records_in(folder):
    return {path.name: load(path) for path in sorted(folder.iterdir())}


def save_shards(rng, folder, records):
    ends = sorted(rng.sample(range(1, len(records)), rng.randint(1, 5)))
    suffixes = rng.choice([SUFFIXES, ["jsonl"]])
    for at, (start, end) in enumerate(zip([0, *ends], [*ends, None], strict=True)):
        save(folder / f"{at}.{rng.choice(suffixes)}", records[start:end])
    return folder


@dataclass
class Case:
    """A pipeline, and the folders that it is given one after the other."""

    steps: list[dict]
    """Each step's `mode` and options."""
    days: list[Path]
    count_field: str | None

    @classmethod
    def random(cls, rng, folder):
        records, has_state = pages(rng, 160), rng.random() < 0.35
        items = [record["text"] for record in records[::15]]
        benchmark = write_jsonl(folder / "benchmark.jsonl", items)
        save(reference := folder / "reference.jsonl", records[7::20])
        steps, has_cut = [], False
        for _ in range(rng.randint(2, 4)):
            lines = {} if has_state or rng.random() < 0.7 else {"min_count": 3}
            choices = [
                {
                    "mode": "exact",
                    "field": "url",
                    "normalize": "url",
                    "keep": rng.choice(KEEPS[:-1]),
                },
                {"mode": "exact", "keep": rng.choice(KEEPS)},
                {"mode": "near", "keep": rng.choice(KEEPS), "threshold": rng.choice([0.5, 0.8])},
                {"mode": "paragraph", **lines},
                {"mode": "ngram"},
                {"mode": "substring", "min_words": 8},
            ]
            step = rng.choice(choices) | ({"against": reference} if rng.random() < 0.2 else {})
            if not has_cut and rng.random() < 0.25:
                step = {"mode": "decontaminate", "against": benchmark}
            has_cut |= step["mode"] in ("paragraph", "ngram", "substring")
            steps.append(step)
        shares = [records[:90], records[90:]] if has_state else [records]
        days = [save_shards(rng, folder / f"day{at}", own) for at, own in enumerate(shares)]
        dedups = any(step["mode"] != "decontaminate" for step in steps)
        return cls(steps, days, "n" if dedups and not has_state and rng.random() < 0.4 else None)

    @property
    def pipeline(self):
        steps = [dict(step) for step in self.steps]
        return ms.Pipeline(Step.modes[step.pop("mode")](**step) for step in steps)

    def options(self, folder):
        return {
            "count_field": self.count_field,
            "state": folder / "state" if self.days[1:] else None,
        }

    def in_turn(self, day, folder):
        """Returns the last command's records, and each command's report."""
        source, reports = day, []
        for at, step in enumerate(self.steps):
            out = folder / f"{day.name}-{at}"
            if step["mode"] == "decontaminate":
                reports.append(ms.decontaminate(source, out, against=step["against"]))
            else:
                reports.append(ms.dedup(source, out, **step, **self.options(folder / str(at))))
            source = out
        return records_in(source), reports

    def require_as_in_turn(self, day, out, report, folder):
        expected, reports = self.in_turn(day, folder)
        written = records_in(out)
        assert written.keys() == expected.keys()
        for name, records in expected.items():
            for ours, theirs in zip(written[name], records, strict=True):
                assert ours == theirs, (name, ours, theirs, self)
        counts = "records", "kept", "removed", "in_reference", "edited", "cut_lines", "cut_spans"
        for ours, theirs in zip(report["steps"], reports, strict=True):
            assert [ours[name] for name in counts] == [theirs[name] for name in counts], self
        assert (report["records"], report["kept"]) == (reports[0]["records"], reports[-1]["kept"])
