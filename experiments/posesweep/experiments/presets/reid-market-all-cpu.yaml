# ResNet-50 on all of Market-1501, with no generator: under two hours on one core.
data: null  # Give data=DIR, made by `posesweep prepare market`.
shares: [100]
seeds: [0]
backbones:
  resnet50: {name: resnet50.a1_in1k}
arms:
  none: {}
training:
  recipe: bag_of_tricks
  triplet: false  # From these weights, short runs do far worse with it.
  decay: cosine
  learning_rate: 2e-3
  kernel_scale: 3
  weight_decay: 2e-5
  size: [128, 64]
  batch_size: 64
  steps: 5000
  checkpoint_every: 250
resources: {cpus: 1}
