# A small CNN on folders of images. examples/README.md says how to run it.
name: cifar
data:
  train: {images: "${CIFAR}/train"}
  test: {images: "${CIFAR}/test"}
  target: label
model:
  path: ${CIFAR}/net.pt2
  inputs:
    - column: image
      image:
        size: 32
        mean: [0.49, 0.48, 0.45]
        std: [0.25, 0.24, 0.26]
        augment: [padded_crop, flip]
train:
  epochs: 20
  batch_size: 64
  optimizer: {type: adam, lr: 0.002}
  scheduler: cosine
