# Text-guided synthesis, Stage II (the picture), at the paper's size. Each trial takes one GPU.
task: text_to_image
data: null  # Give data=DIR, made by `posesweep prepare cuhk-pedes` or `prepare market --attributes`.
pose_model: null  # Give pose_model=RUN, a finished run of `text-pose`.
weights: null  # A folder made by `posesweep weights`, for machines without internet.
size: [128, 64]
steps: 200000
batch_size: 32

# For the paper to the letter: edits=null network.skip=false network.warp=false loss.background=0
network: {text_width: 256, widths: [256, 384, 512], residuals: 2}  # single_attention: true is the SAU ablation.
optimizer: {learning_rate: 2e-4, betas: [0.5, 0.999]}
loss: {adversarial: 1, l1: 0.5, similarity: 30}
validation:
  every: 5000
  pairs: 1000
  distance: {name: lpips}

resources: {workers: 1, cpus: 1, gpus: 1}

# `train` ignores everything below. The adversarial weight stays 1: Adam sees only the weights' ratios.
trials: 40
search:
  space:
    loss.l1: {type: float, low: 0.01, high: 5, log: true}
    loss.similarity: {type: float, low: 0.3, high: 300, log: true}
  prior: {loss.l1: 0.5, loss.similarity: 30}
  prior_name: the paper's weights
  other_objectives: {val/colour_edit_alone: maximize}  # The distance would not mind a model that ignores the text.
