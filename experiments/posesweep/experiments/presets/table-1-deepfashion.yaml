# The paper's Table 1 for DeepFashion: five sets of loss weights. Run it with `posesweep sweep table-1-deepfashion data=DIR`.
data: null  # Made by `posesweep prepare deepfashion`.
base: deepfashion  # A preset, a spec file, or sweep:NAME for a sweep's winner.
seeds: [0, 1, 2]
rows:
  20-20-20-60: {overrides: {loss.weights: {l1: 20, adversarial: 20, perceptual: 20, style: 60}}}
  20-10-10-80: {overrides: {loss.weights: {l1: 20, adversarial: 10, perceptual: 10, style: 80}}}
  10-15-15-80: {overrides: {loss.weights: {l1: 10, adversarial: 15, perceptual: 15, style: 80}}}
  20-15-5-80: {overrides: {loss.weights: {l1: 20, adversarial: 15, perceptual: 5, style: 80}}}
  30-20-10-60: {overrides: {loss.weights: {l1: 30, adversarial: 20, perceptual: 10, style: 60}}}
against: 20-15-5-80  # The paper's choice.
published: table-1
evaluation: {split: validation}  # This table chooses a setting, so it stays off the test pairs.
