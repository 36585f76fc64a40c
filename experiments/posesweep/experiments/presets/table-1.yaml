# The paper's Table 1 for Market-1501: five sets of loss weights. Run it with `posesweep sweep table-1 data=DIR`.
data: null  # Made by `posesweep prepare market`.
base: market  # A preset, a spec file, or sweep:NAME for a sweep's winner.
seeds: [0, 1, 2]
rows:
  20-20-20-60: {overrides: {loss.weights: {l1: 20, adversarial: 20, perceptual: 20, style: 60}}}
  20-10-10-80: {overrides: {loss.weights: {l1: 20, adversarial: 10, perceptual: 10, style: 80}}}
  15-10-5-100: {overrides: {loss.weights: {l1: 15, adversarial: 10, perceptual: 5, style: 100}}}
  10-5-5-100: {overrides: {loss.weights: {l1: 10, adversarial: 5, perceptual: 5, style: 100}}}
  5-10-10-100: {overrides: {loss.weights: {l1: 5, adversarial: 10, perceptual: 10, style: 100}}}
against: 10-5-5-100  # The paper's choice.
published: table-1
evaluation: {split: validation}  # This table chooses a setting, so it stays off the test pairs.
