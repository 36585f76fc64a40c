"""Generators, discriminators and frozen pretrained networks."""
