"""The command line, presets, studies and benchmarks."""
