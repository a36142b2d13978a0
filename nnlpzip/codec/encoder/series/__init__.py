"""Codes the same frame of several files as one, and holds each step to its own file's promises."""
