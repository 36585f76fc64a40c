"""Mirroring studies into MLflow."""
