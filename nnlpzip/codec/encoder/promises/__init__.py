"""What a target promises about a frame, and whether decoded values keep it."""
