# Text-guided synthesis, Stage II (the picture), in about 5 minutes on one core.
task: text_to_image
data: builtin:demo  # Or any prepared data with captions.
pose_model: null  # Give pose_model=RUN, a finished run of `text-pose-cpu`.
size: [64, 32]
steps: 2000
decay_from: 0.5
batch_size: 16
log_every: 50
checkpoint_every: 500

network: {text_width: 64, widths: [32, 48, 64], residuals: 1}
discriminator_width: 8
optimizer: {learning_rate: 3e-3, discriminator_ratio: 0.2}
validation:
  every: 500
  pairs: 256
  distance: {name: feature_distance, network: resnet50.a1_in1k}
  kid_network: null

resources: {cpus: 1}

# `train` ignores everything below. The adversarial weight stays 1: Adam sees only the weights' ratios.
trials: 9
search:
  space:
    loss.l1: {type: float, low: 0.01, high: 5, log: true}
    loss.similarity: {type: float, low: 0.3, high: 300, log: true}
  prior: {loss.l1: 0.5, loss.similarity: 30}
  prior_name: the paper's weights
  other_objectives: {val/colour_edit_alone: maximize}  # The distance would not mind a model that ignores the text.
  confirm: {best: 2, seeds: 3, test: {pairs: 500}}
