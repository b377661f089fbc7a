"""Ray calls out by default, so its tests run where there is nothing but loopback.

As a script, it runs the command that it is given in that way.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run_offline(command, capture_output=True, **options):
    """No process that the command starts outlives it."""
    namespaces = ["unshare", "-rnpf", "--mount-proc", "--kill-child"]
    # The shell stays, as the first process of a namespace must reap the orphans.
    shell = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
    # Ray's socket paths must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
        environment |= {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        }
        return subprocess.run(
            [*namespaces, *shell, *map(str, command)],
            env=environment,
            capture_output=capture_output,
            text=True,
            timeout=1200,
            **options,
        )


if __name__ == "__main__":
    sys.exit(run_offline(sys.argv[1:], capture_output=False).returncode)
