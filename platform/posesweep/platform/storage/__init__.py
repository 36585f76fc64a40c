"""Checkpoints, metric journals and code, on a shared folder or S3."""
