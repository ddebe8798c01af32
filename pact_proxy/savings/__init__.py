"""What compaction saved: the estimate for one request, its totals, and the holdout's check."""
