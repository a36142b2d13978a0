"""The bottleneck autoencoder."""
