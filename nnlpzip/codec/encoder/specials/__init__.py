"""Finds the special cells: those that stay exact while the rest of their frame is coded."""
