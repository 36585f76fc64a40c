# DSAT-GAN on Market-1501 with the paper's settings. Each trial takes one GPU.
data: null  # Give data=DIR, made by `posesweep prepare market`.
weights: null  # A folder made by `posesweep weights`, for machines without internet.
size: [128, 64]  # The data's own. The paper stretches it to [128, 128].
steps: 100000  # 400 epochs of 4,000 pairs.
decay_from: 0.5  # The rates fall linearly to zero over the second half.
batch_size: 16  # Global: the workers share it.

generator: {name: dsat, width: 18, kernels: [7, 5, 3, 3]}
discriminator: {name: residual, width: 64}
optimizer: {learning_rate: 2e-4, discriminator_ratio: 0.1, betas: [0.5, 0.999]}
loss:
  network: vgg19.tv_in1k
  weights: {l1: 10, adversarial: 5, perceptual: 5, style: 100}  # Normalised to sum 1.
  scales: calibrate  # `none` leaves the terms as the paper writes them.
validation:
  every: 5000
  pairs: 1000
  distance: {name: lpips}  # What the sweep minimises.

# Per worker; gpus: 0.25 puts four trials on a GPU. A sweep runs as many trials at once as fit. Beyond about 16, a tenth
# of the trials, many are chosen before any result can guide them: set `concurrent` if GPU hours matter more than days.
resources: {workers: 1, cpus: 1, gpus: 1}

# `train` ignores everything below.
# The search costs about 50 full trainings, and the confirmation 12. `--dry-run` turns that into hours on your GPU.
trials: 200
search:
  space:
    loss.weights: {type: simplex, names: [l1, adversarial, perceptual, style]}
    generator.kernels: {type: kernel_schedule, levels: 4, sizes: [3, 5, 7], non_increasing: true}
  prior: {loss.weights: {l1: 10, adversarial: 5, perceptual: 5, style: 100}, generator.kernels: [7, 5, 3, 3]}
  prior_name: the paper's setting
  enqueue:
    # The other rows of the paper's Table 1.
    - {loss.weights: {l1: 20, adversarial: 20, perceptual: 20, style: 60}, generator.kernels: [7, 5, 3, 3]}
    - {loss.weights: {l1: 20, adversarial: 10, perceptual: 10, style: 80}, generator.kernels: [7, 5, 3, 3]}
    - {loss.weights: {l1: 15, adversarial: 10, perceptual: 5, style: 100}, generator.kernels: [7, 5, 3, 3]}
    - {loss.weights: {l1: 5, adversarial: 10, perceptual: 10, style: 100}, generator.kernels: [7, 5, 3, 3]}
  sampler: {name: auto, startup_trials: 20}
  # A trial has the paper's whole schedule, so the winner needs no longer run. All 200 get 10,000 steps, the best third
  # 30,000, and a third of those finish. A first rung before a tenth of the schedule would rank mostly noise.
  pruner: {name: halving, warmup_steps: 10000, reduction_factor: 3}
  confirm: {best: 3, seeds: 3, test: {pairs: null}}  # All 12,000 test pairs.
  max_device_hours: null  # A cap in GPU hours. `max_hours` caps the wall time.
