"""The default codec. `bitstream` is frozen, and `encoder` is free to change. See docs/codec.md."""
