"""Rendered pedestrians: data with exact joints, parsing and captions, and no real person in it."""
