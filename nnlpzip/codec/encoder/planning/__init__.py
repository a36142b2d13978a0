"""Chooses a layer's transforms from probes of its values."""
