# PATN (Zhu et al., 2019) on Market-1501, with its own discriminators and loss. Each trial takes one GPU.
data: null  # Give data=DIR, made by `posesweep prepare market`.
weights: null  # A folder made by `posesweep weights`, for machines without internet.
size: [128, 64]
steps: 90000
decay_from: 0.67
batch_size: 32

generator: {name: patn}
discriminator: {name: patn}
optimizer: {learning_rate: 2e-4, discriminator_ratio: 1, betas: [0.5, 0.999]}
loss:
  network: vgg19.tv_in1k
  # PATN weighs the mean L1 on [-1, 1] by 10; our `l1` is three times the mean on [0, 1].
  weights: {l1: 6.667, adversarial: 5, perceptual: 10, style: 0}
  scales: none
validation:
  every: 5000
  pairs: 1000
  distance: {name: lpips}

resources: {workers: 1, cpus: 1, gpus: 1}

# `train` ignores everything below.
trials: 20
search:
  space:
    optimizer.learning_rate: {type: float, low: 5e-5, high: 1e-3, log: true}
  prior: {optimizer.learning_rate: 2e-4}
  pruner: {name: halving, warmup_steps: 10000}
