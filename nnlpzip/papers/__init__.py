"""The two published systems, and the curves that measure them. See docs/paper.md."""
