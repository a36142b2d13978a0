"""Meets a relative bound, in stages."""
