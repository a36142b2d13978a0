"""Files, pipes, threads and devices. Nothing here knows about compression."""
