"""Builds seeded graphs with hazards. Each result must be good, or say that it is not.

python benchmarks/hazards.py [--seeds 200] [--no-refine]
"""

import argparse
import statistics
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.hazard_graphs import UNHANDLED, build_with, random_hazards


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--refine", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    counts: dict[str, Counter[str]] = {"handled": Counter(), "unhandled": Counter()}
    figures: dict[str, list[float]] = {group: [] for group in counts}
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        hazards = random_hazards(seed)
        outcome = build_with(hazards, seed, refine=args.refine)
        group = "handled" if set(hazards).isdisjoint(UNHANDLED) else "unhandled"
        kind = "good" if outcome.is_good else "warned" if outcome.says_so else "SILENT"
        counts[group][kind] += 1
        figures[group].append(outcome.sqnr_db)
        if kind != "good":
            print(f"{seed:4} {kind:6} {outcome.sqnr_db:6.1f} dB  {' + '.join(outcome.hazards)}")
    for group, found in figures.items():
        if found:
            print(f"{group}: {dict(counts[group])}, median {statistics.median(found):.1f} dB")
    return int(any(count["SILENT"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
