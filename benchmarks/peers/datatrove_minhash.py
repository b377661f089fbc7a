"""datatrove's four MinHash stages, with its default settings, on all cores: CORPUS OUT WORK."""

import os
import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(corpus: str, output: str, work: str) -> None:
    cores = len(os.sched_getaffinity(0))
    signatures, buckets, removals = (f"{work}/{name}" for name in ("sigs", "buckets", "removals"))
    writer = JsonlWriter(output, compression=None)
    stages = [
        (cores, [JsonlReader(corpus), minhash.MinhashDedupSignature(signatures)]),
        (minhash.MinhashConfig().num_buckets, [minhash.MinhashDedupBuckets(signatures, buckets)]),
        (1, [minhash.MinhashDedupCluster(buckets, removals)]),
        (cores, [JsonlReader(corpus), minhash.MinhashDedupFilter(removals), writer]),
    ]
    for number, (tasks, steps) in enumerate(stages):
        logs = f"{work}/logs-{number}"
        LocalPipelineExecutor(steps, tasks, workers=min(tasks, cores), logging_dir=logs).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
