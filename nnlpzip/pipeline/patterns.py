"""Patterns for the names of arrays and members."""

import fnmatch


def matches(name: str, pattern: str) -> bool:
    """A name such as `flow[m3/s]` matches itself, though it reads as a pattern."""
    return name == pattern or fnmatch.fnmatchcase(name, pattern)
