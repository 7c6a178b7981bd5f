"""Each task's own metric."""

from neutronkit.tasks.scoring.choice import choose_metric, class_count, reads_both

__all__ = ["choose_metric", "class_count", "reads_both"]
