"""The Re-ID augmentation benchmark, as a study of three stages: generators, their images, and the cells."""
