"""Arrays to frames and back: the survey, tiling, budgets, lazy reads and the writer."""
