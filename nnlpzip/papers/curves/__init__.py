"""Rate against distortion, measured on real files: `nnlpzip curve`, and the figures of docs/paper.md."""
