# The job of `./dev demo`, which first writes its synthetic data: three interleaved spirals.
name: synthetic-spirals
data:
  train: ../build/demo/spirals.csv
  validation: {fraction: 0.1}
  test: {fraction: 0.1}
  target: arm
model: {type: mlp, hidden: [128, 128]}
train:
  epochs: 30
  batch_size: 512
  optimizer: {type: adamw, lr: 0.01}
  scheduler: {type: cosine, per: step}
resources: {workers: 2}
