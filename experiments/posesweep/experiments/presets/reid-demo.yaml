# The Re-ID benchmark on rendered people (synthetic data), cut down to a few minutes on 2 cores.
data: builtin:demo
shares: [40]
seeds: [0, 1]
backbones:
  resnet50: {name: resnet50.a1_in1k, training: {learning_rate: 5e-3, weight_decay: 0}}
  inception-v2: {name: inception_v2}  # From scratch.
arms:
  none: {}
  ordinary: {augment: true}
  dsat: {generator: demo, overrides: {validation: {every: 600, pairs: 16}}}
training: {recipe: softmax, decay: cosine, size: [64, 32], steps: 60, batch_size: 32, learning_rate: 1e-3, log_every: 10}
resources: {cpus: 1}
