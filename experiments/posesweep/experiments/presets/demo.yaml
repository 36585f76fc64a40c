# A small sweep on rendered people (synthetic data), for a first look. It takes a few minutes on 2 cores.
data: builtin:demo
size: [32, 16]
pose_sigma: 1.5
steps: 600
batch_size: 8
log_every: 20
checkpoint_every: 100

generator: {name: dsat, kernels: [5, 3, 3]}
discriminator: {name: residual, width: 8, residual_blocks: 1}
optimizer: {learning_rate: 6e-3}
loss:
  network: resnet18.a1_in1k
  weights: {l1: 40, adversarial: 10, perceptual: 25, style: 25}
  terms:
    style: {layer: layer2}
validation:
  every: 100
  pairs: 64
  size: [64, 32]
  distance: {name: feature_distance, network: resnet50.a1_in1k}

resources: {cpus: 1}

trials: 9
search:
  space:
    loss.weights: {type: simplex, names: [l1, adversarial, perceptual, style]}
    generator.kernels: {type: kernel_schedule, levels: 3, sizes: [3, 5, 7], non_increasing: true}
  # The paper's Market-1501 weights, and the first three of its kernels.
  prior: {loss.weights: {l1: 10, adversarial: 5, perceptual: 5, style: 100}, generator.kernels: [7, 5, 3]}
  prior_name: the paper's setting
  pruner: {name: halving, warmup_steps: 200}
  confirm: {best: 2, seeds: 3, test: {pairs: 64}}
