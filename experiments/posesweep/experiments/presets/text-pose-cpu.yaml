# Text-guided synthesis, Stage I (a sentence to a pose), in about a minute on one core.
task: text_to_pose
data: builtin:demo  # Or any prepared data with captions.
size: [64, 32]
steps: 1200
decay_from: 0.5
batch_size: 16
log_every: 50
checkpoint_every: 400

network: {text_width: 64, width: 12}
discriminator_width: 8
optimizer: {learning_rate: 4e-3, discriminator_ratio: 0.1}
validation: {every: 400, pairs: 320}

resources: {cpus: 1}

# `train` ignores everything below.
trials: 9
search:
  space:
    loss.adversarial: {type: float, low: 0.03, high: 30, log: true}
  prior: {loss.adversarial: 1}
  prior_name: the paper's weights
  confirm: {best: 2, seeds: 3}
