"""Person re-identification: subsets, augmentation, backbones, ranking and statistics, in plain PyTorch."""
