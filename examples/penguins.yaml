# Three species, from measurements with gaps. examples/README.md says where to get the data.
name: penguins
data:
  train: ${MUSTER_DATA_DIR}/penguins.csv
  test: {fraction: 0.25}
  target: species
  class_weights: balanced
train:
  epochs: 50
  batch_size: 32
