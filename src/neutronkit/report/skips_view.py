"""What --verbose prints about the rewrites that were skipped."""

from neutronkit.graph.skips import SkipLog
from neutronkit.report.console import say

_MOST_NAMED = 3


def show_skips(log: SkipLog) -> None:
    lines = []
    for (rule, reason), operators in log.by_reason().items():
        rest = len(operators) - _MOST_NAMED
        named = ", ".join(operators[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
        lines.append(f"  {rule}: {reason} ({named})")
    if lines:
        say("Rewrites that were skipped, and why:", *lines)
