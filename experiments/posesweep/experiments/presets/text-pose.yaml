# Text-guided synthesis, Stage I (a sentence to a pose), at the paper's size, on one GPU.
task: text_to_pose
data: null  # Give data=DIR, made by `posesweep prepare cuhk-pedes` or `prepare market --attributes`.
size: [128, 64]
steps: 150000
batch_size: 32

network: {output: heatmaps, text_width: 256, width: 32}  # output: coordinates is the regression baseline.
optimizer: {learning_rate: 2e-4, betas: [0.5, 0.999]}
heatmap_loss: cross_entropy  # The paper's is squared_error.
loss: {adversarial: 1, pose: 1, orientation: 1}
validation: {every: 5000, pairs: 1000}

resources: {workers: 1, cpus: 1, gpus: 1}

# `train` ignores everything below.
trials: 20
search:
  space:
    loss.adversarial: {type: float, low: 0.03, high: 30, log: true}
    optimizer.learning_rate: {type: float, low: 5e-5, high: 2e-3, log: true}
  prior: {loss.adversarial: 1, optimizer.learning_rate: 2e-4}
  prior_name: the paper's setting
