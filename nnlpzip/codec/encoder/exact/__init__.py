"""Chooses how to code a frame with no error: by which numbering, or stored in which form."""
