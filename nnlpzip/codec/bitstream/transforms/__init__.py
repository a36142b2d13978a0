"""The transforms that a plan can name, in arithmetic that every machine rounds alike."""
