# Handwritten digits, as 8x8 pixels with no header. examples/README.md says where to get the data.
name: digits
data:
  train: ${MUSTER_DATA_DIR}/digits/optdigits.tra
  test: ${MUSTER_DATA_DIR}/digits/optdigits.tes
  target: c65
  task: classification
model: {type: mlp, hidden: [64, 64]}
train:
  epochs: 30
  batch_size: 64
