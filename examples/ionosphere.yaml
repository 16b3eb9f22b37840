# Good and bad radar returns: 351 rows, no header. examples/README.md says where to get the data.
name: ionosphere
data:
  train: ${MUSTER_DATA_DIR}/ionosphere.csv
  target: c35
model: {type: mlp, hidden: [64, 64]}
train:
  epochs: 500
  batch_size: 64
  scheduler: {type: step, every: 100, gamma: 0.5}
