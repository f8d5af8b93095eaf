"""Every benchmark in one run: `python -m benchmarks`. Name topics to run only those."""

import subprocess
import sys

TOPICS = (
    *("cold", "speed", "accuracy", "search", "gradient", "gradient:known", "gradient:unseen"),
    *("cluster", "report", "logs", "replay", "real_server"),
)

if __name__ == "__main__":
    topics = sys.argv[1:] or TOPICS
    if strays := set(topics) - set(TOPICS):
        raise SystemExit(f"unknown topic {min(strays)!r}. Choose from {', '.join(TOPICS)}.")
    missed = False
    for topic in topics:
        print(f"\n## {topic}\n", flush=True)
        # A process each, so that no topic inherits another's compiled kernels or memory.
        missed |= subprocess.call([sys.executable, "-m", *f"benchmarks.{topic}".split(":")]) != 0
    raise SystemExit(missed)
