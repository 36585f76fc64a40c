# The paper's Table 2: generators side by side, on the same test pairs. Run it with `posesweep sweep table-2 data=DIR`.
data: null  # Made by `posesweep prepare`.
base: market  # Or deepfashion, market-cpu, demo, a spec file, or sweep:NAME for a sweep's winner.
seeds: [0, 1, 2]
rows:
  # mine: {runs: [run-a, run-b, run-c]}  # Trained already, one for each seed: names, MLflow run ids or folders.
  # plus: {base: market-plus}
  # patn: {base: market-patn}
  # theirs: {folder: /path/to/images, parameters: 41.4e6, flop: 45e9, tuning: its authors', parsing: none}
  dsat: {}  # Trained from `base`.
published: table-2
evaluation: {split: test}  # Also metrics, pairs, protocol: the keys of `posesweep evaluate`.
