# The paper's Table 4: does a generator's output help Re-ID on Market-1501? Each item takes one GPU.
data: null  # Give data=DIR, made by `posesweep prepare market`.
shares: [20, 40, 60, 80, 100]  # Percent of the training images that are kept.
seeds: [0, 1, 2]
protocol: strict  # `paper` lets the generator see the withheld images, and labels the table so.
backbones:
  resnet50: {name: resnet50.tv_in1k}
  inception-v2: {name: inception_v2}  # From scratch; `file:` takes ImageNet weights.
arms:
  none: {}
  ordinary: {augment: true}  # The control that generated images must beat.
  dsat: {generator: market}  # A preset, a spec file, or sweep:NAME for a sweep's winner.
  dsat-plus: {generator: market-plus}
  # patn: {generator: market-patn}
  # theirs: {folder: /path/to/images}  # Anyone's generator: see `posesweep reid --export-pairs`.
training:
  recipe: softmax  # Or bag_of_tricks.
  size: [256, 128]
  batch_size: 64
  steps: 12000  # About 60 passes over the full set. Every cell gets the same.
resources: {cpus: 2, gpus: 1}
