# Trial 0, the best of old. Run it with `posesweep train`.
task: pose_transfer
experiment: posesweep
resources: {workers: 1, cpus: 1.0, gpus: 0.0, concurrent: 1, wait_for_nodes: false, max_restarts: 3}
seed: 0
steps: 60
batch_size: 2
log_every: 10
checkpoint_every: 60
init_from: null
subset: null
decay_from: 0.5
size: [32, 16]
pose_sigma: 1.5
flip: false
norm: batch
precision: float32
generator:
  name: dsat
  width: 18
  kernels: [3, 3]
  convolutions: 1
discriminator: {name: residual, width: 4, residual_blocks: 0}
loss:
  network: resnet18.a1_in1k
  weights: {l1: 1.0, adversarial: 0.1, perceptual: 0.0, style: 0.0}
  scales: {l1: 1.0, adversarial: 0.102, perceptual: 0.483, style: 0.00139}
  terms:
    l1: {name: l1}
    adversarial: {name: adversarial}
    perceptual: {name: perceptual, layer: null}
    style: {name: style, layer: null}
optimizer:
  learning_rate: 0.02
  discriminator_ratio: 0.1
  betas: [0.5, 0.999]
validation:
  every: 20
  pairs: 2
  size: [32, 16]
  distance: {name: feature_distance, network: resnet18.a1_in1k}
  kid_network: null
data: /lab/workspace/data/tiny
weights: null
