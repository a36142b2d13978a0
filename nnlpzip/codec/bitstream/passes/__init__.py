"""The coder that serves every plan: a pyramid walked from coarse to fine, one pass at a time."""
