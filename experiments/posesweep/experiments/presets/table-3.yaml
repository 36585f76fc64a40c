# The paper's Table 3: the generator without each of its parts. Run it with `posesweep sweep table-3 data=DIR`.
data: null  # Made by `posesweep prepare`.
base: market  # Or deepfashion, market-cpu, demo, a spec file, or sweep:NAME for a sweep's winner.
seeds: [0, 1, 2]
rows:
  baseline: {overrides: {generator.name: dsat-ablation, generator.without: all}}
  without-srn: {overrides: {generator.name: dsat-ablation, generator.without: srn}}
  without-ptn: {overrides: {generator.name: dsat-ablation, generator.without: ptn}}
  without-ffn: {overrides: {generator.name: dsat-ablation, generator.without: ffn}}
  without-style: {overrides: {loss.weights.style: 0}}
  full: {}
against: full
published: table-3
evaluation: {split: test}  # Also metrics, pairs, protocol: the keys of `posesweep evaluate`.
