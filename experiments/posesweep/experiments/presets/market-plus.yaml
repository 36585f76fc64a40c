# dsat-plus on Market-1501 at its own size. Each trial takes one GPU; on a CPU, add resources.gpus=0.
data: null  # Give data=DIR, made by `posesweep prepare market`.
weights: null  # A folder made by `posesweep weights`, for machines without internet.
size: [128, 64]
steps: 20000
batch_size: 16
flip: true

generator: {name: dsat-plus}
discriminator: {name: features}
optimizer: {learning_rate: 2e-3, discriminator_ratio: 1, betas: [0, 0.99]}
loss:
  network: resnet18.a1_in1k
  weights: {l1: 20, adversarial: 1, perceptual: 30, style: 0}
  terms:
    perceptual: {layer: layer2}
validation:
  every: 2000
  pairs: 1000
  distance: {name: feature_distance, network: resnet50.a1_in1k}

resources: {workers: 1, cpus: 1, gpus: 1}

# `train` ignores everything below.
trials: 40
search:
  space:
    loss.weights: {type: simplex, names: [l1, adversarial, perceptual, style], bounds: {adversarial: [0, 0.2]}}
    optimizer.learning_rate: {type: float, low: 3e-4, high: 4e-3, log: true}
  prior: {loss.weights: {l1: 20, adversarial: 1, perceptual: 30, style: 0}, optimizer.learning_rate: 2e-3}
  pruner: {name: halving, warmup_steps: 2000}
