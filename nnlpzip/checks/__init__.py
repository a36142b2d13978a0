"""Decodes a compressed file and checks its promises against the original, for `verify` and `compare`."""
