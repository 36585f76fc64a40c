# The 20% column of Table 4 on 2 cores.
data: null  # Give data=DIR, made by `posesweep prepare market`.
shares: [20]
seeds: [0, 1, 2]
backbones:
  # These weights are about 15 times as large as torchvision's first ones, and need larger steps.
  resnet50: {name: resnet50.a1_in1k, training: {learning_rate: 5e-3, weight_decay: 0}}
  inception-v2: {name: inception_v2, seeds: [0], training: {learning_rate: 1e-3}}
arms:
  none: {}
  ordinary: {augment: true}
  dsat: {generator: market-cpu, overrides: {steps: 4500, validation: {every: 4500}}}
  dsat-plus:
    generator: market-plus-cpu
    overrides: {size: [128, 64], pose_sigma: 6, batch_size: 8, steps: 1200, validation: {every: 1200, pairs: 64}}
training: {recipe: softmax, decay: cosine, size: [128, 64], batch_size: 32, steps: 480, log_every: 20, checkpoint_every: 200}
resources: {cpus: 1}
