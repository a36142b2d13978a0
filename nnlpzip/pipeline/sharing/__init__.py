"""Finds what the files of a group have in common, and codes it once."""
