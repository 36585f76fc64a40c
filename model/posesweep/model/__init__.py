"""Data, networks, losses, metrics and the training loop, in plain PyTorch."""
