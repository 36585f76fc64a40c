# dsat-plus on Market-1501 on 2 cores, at half the image size. A trial takes minutes.
data: null  # Give data=DIR, made by `posesweep prepare market`.
size: [64, 32]
pose_sigma: 3
steps: 2000
batch_size: 16
flip: true
log_every: 50
checkpoint_every: 500

generator: {name: dsat-plus}
discriminator: {name: features}
optimizer: {learning_rate: 2e-3, discriminator_ratio: 1, betas: [0, 0.99]}
loss:
  network: resnet18.a1_in1k
  # The style term would double a step's time, for no gain that we could measure.
  weights: {l1: 20, adversarial: 1, perceptual: 30, style: 0}
  terms:
    perceptual: {layer: layer2}
validation:
  every: 500
  pairs: 320
  distance: {name: feature_distance, network: resnet50.a1_in1k}

resources: {cpus: 1}

trials: 10
search:
  space:
    loss.weights: {type: simplex, names: [l1, adversarial, perceptual, style], bounds: {adversarial: [0, 0.2]}}
  prior: {loss.weights: {l1: 20, adversarial: 1, perceptual: 30, style: 0}}
  prior_name: the preset's weights
  pruner: {name: halving, warmup_steps: 500}
  confirm: {best: 2, seeds: 3, test: {pairs: 1000}}
