"""A stack of layers and their corrections. See docs/format-layers.md."""
