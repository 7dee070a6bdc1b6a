"""Holds medal against DuckDB on random projects: `random_projects.py MEDAL FIRST_SEED END_SEED`.

It prints each failure, cut down, and last a line of JSON that counts the mappings and how they were refreshed.
"""

import argparse
import json
import sys
from collections import Counter

from lake import Fault
from projects import random_project
from shrink import describe, shrink
from trial import play

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("medal")
parser.add_argument("first", type=int)
parser.add_argument("end", type=int)
parser.add_argument("--mappings", type=int, default=20, help="in each project")
parser.add_argument("--shrink", type=float, default=120, help="the seconds to spend on cutting each failure down")
options = parser.parse_args()

counts = Counter(failed=0)
for seed in range(options.first, options.end):
    project = random_project(seed, options.mappings)
    try:
        counts.update(play(options.medal, project), mappings=options.mappings)
    except Fault as fault:
        counts["failed"] += 1
        small, fault = shrink(options.medal, project, fault, options.shrink)
        print(f"seed {seed}: {fault}\n{describe(small)}\n", flush=True)
print(json.dumps(counts))
sys.exit(counts["failed"] > 0)
