"""The time and memory of a whole command, start-up included. Not for Windows."""

import subprocess
import sys

# A child's peak starts at its parent's size, so a small parent stands between it and this process.
_MEASURE = """
import resource, subprocess, sys

with open("stdout", "w") as out:
    assert subprocess.run(sys.argv[1:], stdout=out).returncode in (0, 3)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def cost(folder, *arguments):
    """Runs attrveil in `folder`, and leaves what it printed in the file `stdout` there."""
    command = [sys.executable, "-m", "attrveil", *map(str, arguments)]
    used = subprocess.check_output([sys.executable, "-c", _MEASURE, *command], cwd=folder)
    seconds, peak = map(float, used.split())
    return {
        "processor seconds": seconds,
        "peak MB": peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }
