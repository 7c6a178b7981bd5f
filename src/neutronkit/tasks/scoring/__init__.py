"""Each task's own metric."""

from neutronkit.tasks.scoring.choice import choose_metric, class_count, may_classify, reads_both

__all__ = ["choose_metric", "class_count", "may_classify", "reads_both"]
