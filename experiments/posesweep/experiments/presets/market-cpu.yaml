# Market-1501 on 2 cores, in hours: the paper's generator at half the image size, with a narrow discriminator.
data: null  # Give data=DIR, made by `posesweep prepare market`.
size: [64, 32]
pose_sigma: 3
steps: 3000
batch_size: 16
log_every: 50
checkpoint_every: 250

generator: {name: dsat, width: 18, kernels: [7, 5, 3, 3]}
discriminator: {name: residual, width: 16}
# Far above the paper's rate, since a trial has 3% of its steps.
optimizer: {learning_rate: 6e-3, discriminator_ratio: 0.2}
loss:
  network: resnet18.a1_in1k
  weights: {l1: 10, adversarial: 5, perceptual: 5, style: 100}
validation:
  every: 750
  pairs: 320
  # Not the network of the loss, which a generator can learn to fool.
  distance: {name: feature_distance, network: resnet50.a1_in1k}

resources: {cpus: 1}

trials: 12
search:
  space:
    loss.weights: {type: simplex, names: [l1, adversarial, perceptual, style]}
    generator.kernels: {type: kernel_schedule, levels: 4, sizes: [3, 5, 7], non_increasing: true}
  prior: {loss.weights: {l1: 10, adversarial: 5, perceptual: 5, style: 100}, generator.kernels: [7, 5, 3, 3]}
  prior_name: the paper's setting
  pruner: {name: halving, warmup_steps: 750}
  confirm: {best: 2, seeds: 3, test: {pairs: 1000}}
