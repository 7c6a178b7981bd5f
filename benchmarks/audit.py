"""How often the verdict is wrong, on builds that were spoiled in known ways.

    python benchmarks/audit.py [--builds N] [--seed N] [--problems NAME ...]

Each build is judged on a few samples, and its true loss is measured on many others. The command
fails if one that loses over three times the bound is good, or if over 5% of those within the bound
are degraded.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.audit import PROBLEMS, audit, false_alarms, missed

GRADES = ("good", "unknown", "degraded", "broken")
BANDS = {"Within the bound": (-1e9, 1), "Up to 3 times the bound": (1, 3), "More": (3, 1e9)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--builds", type=int, default=24, help="of each problem")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--verbose", action="store_true", help="list every build")
    args = parser.parse_args()
    outcomes = [x for name in args.problems for x in audit(name, args.builds, args.seed)]
    print("| True loss | Builds | Good | Unknown | Degraded | Broken |\n|---|--:|--:|--:|--:|--:|")
    for band, (low, high) in BANDS.items():
        counts = Counter(x.verdict for x in outcomes if low < x.loss <= high)
        print(f"| {band} | {counts.total()} |", *(f"{counts[grade]} |" for grade in GRADES))
    misses, alarms = missed(outcomes), false_alarms(outcomes)
    print(*(outcomes if args.verbose else misses + alarms), sep="\n")
    return int(bool(misses) or len(alarms) > 0.05 * sum(x.loss <= 1 for x in outcomes))


if __name__ == "__main__":
    sys.exit(main())
