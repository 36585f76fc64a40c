# dsat-plus without each of its ingredients, at equal steps. Run it with `posesweep sweep table-plus data=DIR`.
data: null  # Made by `posesweep prepare`.
base: market-plus-cpu
seeds: [0, 1, 2]
rows:
  without-warp: {overrides: {generator.warp: false}}
  without-learnt-flow: {overrides: {generator.learnt_flow: false}}
  without-copying: {overrides: {generator.copy_pixels: false}}
  without-part-codes: {overrides: {generator.part_codes: false}}
  discriminator-without-pose: {overrides: {discriminator.sees_pose: false}}
  without-discriminator: {overrides: {loss.weights.adversarial: 0}}
  dsat-generator: {overrides: {generator: dsat, loss.scales: calibrate}}
  full: {}
against: full
evaluation:
  split: validation  # It chooses a design.
  pairs: 500
  size: [64, 32]
  metrics: [feature_distance, pose_retrieval, colour_error, identity_retrieval, fd_resnet50.a1_in1k]
