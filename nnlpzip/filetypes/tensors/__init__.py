""".npy, .npz and safetensors."""
