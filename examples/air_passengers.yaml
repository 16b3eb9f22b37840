# A small RNN forecasts 23 months of one series. examples/README.md says where to get the data.
name: air-passengers
data:
  train: ${MUSTER_DATA_DIR}/AirPassengers.csv
  validation: {after: 1959-01}
  target: "#Passengers"
  series: {time: Month}
  scale: minmax
model:
  type: rnn
  cell: rnn
  hidden: 20
  prediction_length: 23
  context_length: 14
  training_length: 20
train:
  epochs: 300
  batch_size: 40
