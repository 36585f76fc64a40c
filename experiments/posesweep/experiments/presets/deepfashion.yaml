# DSAT-GAN on DeepFashion with the paper's settings. Each trial takes one GPU.
data: null  # Give data=DIR, made by `posesweep prepare deepfashion`.
weights: null  # A folder made by `posesweep weights`, for machines without internet.
size: [256, 176]  # The paper adds white margins: for that, prepare with `--size 256 256` and give [256, 256].
steps: 200000  # 400 epochs of 4,000 pairs.
decay_from: 0.5  # The rates fall linearly to zero over the second half.
batch_size: 8  # Global: the workers share it.

generator: {name: dsat, width: 18, kernels: [7, 5, 3, 3]}
discriminator: {name: residual, width: 64}
optimizer: {learning_rate: 2e-4, discriminator_ratio: 0.1, betas: [0.5, 0.999]}
loss:
  network: vgg19.tv_in1k
  weights: {l1: 20, adversarial: 15, perceptual: 5, style: 80}  # Normalised to sum 1.
  scales: calibrate  # `none` leaves the terms as the paper writes them.
validation:
  every: 10000
  pairs: 1000
  distance: {name: lpips}  # What the sweep minimises.

resources: {workers: 1, cpus: 1, gpus: 1}  # Per worker. gpus: 0.25 puts four trials on a GPU.

# `train` ignores everything below.
trials: 200
search:
  space:
    loss.weights: {type: simplex, names: [l1, adversarial, perceptual, style]}
    generator.kernels: {type: kernel_schedule, levels: 4, sizes: [3, 5, 7], non_increasing: true}
  prior: {loss.weights: {l1: 20, adversarial: 15, perceptual: 5, style: 80}, generator.kernels: [7, 5, 3, 3]}
  prior_name: the paper's setting
  enqueue:
    # The other rows of the paper's Table 1.
    - {loss.weights: {l1: 20, adversarial: 20, perceptual: 20, style: 60}, generator.kernels: [7, 5, 3, 3]}
    - {loss.weights: {l1: 20, adversarial: 10, perceptual: 10, style: 80}, generator.kernels: [7, 5, 3, 3]}
    - {loss.weights: {l1: 10, adversarial: 15, perceptual: 15, style: 80}, generator.kernels: [7, 5, 3, 3]}
    - {loss.weights: {l1: 30, adversarial: 20, perceptual: 10, style: 60}, generator.kernels: [7, 5, 3, 3]}
  sampler: {name: auto, startup_trials: 20}
  pruner: {name: halving, warmup_steps: 20000, reduction_factor: 3}  # Rungs at 20,000 and 60,000 steps.
  confirm: {best: 3, seeds: 3, test: {pairs: null}}
