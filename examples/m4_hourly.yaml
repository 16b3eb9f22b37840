# Two days of the M4 competition's 414 hourly series. examples/README.md says where to get the data.
name: m4-hourly
data:
  train: ${MUSTER_DATA_DIR}/m4/Hourly-train.csv
  test: ${MUSTER_DATA_DIR}/m4/Hourly-test.csv
  series: {layout: rows, id: V1, frequency: 1h}
model: {type: deepar, prediction_length: 48}
train:
  epochs: 20
  steps_per_epoch: 250
  batch_size: 32
