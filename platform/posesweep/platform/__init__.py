"""Search, cluster, tracking and storage for any task. Knows nothing of people or GANs."""
