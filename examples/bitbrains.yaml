# The next hour of each VM's CPU use. examples/README.md says where to get the data.
name: bitbrains
data:
  train: ${MUSTER_DATA_DIR}/bitbrains/*/*.csv
  test: {last: 2016} # A week of five-minute points.
  target: CPU usage [MHZ]
  series: {id: "@filename", time: "Timestamp [ms]"} # A folder is a month, and a file's name a VM.
  past_covariates:
    - CPU cores
    - Memory usage [KB]
    - Disk read throughput [KB/s]
    - Disk write throughput [KB/s]
    - Network received throughput [KB/s]
    - Network transmitted throughput [KB/s]
model: {type: deepar, prediction_length: 12, context_length: 24}
train:
  epochs: 20
  steps_per_epoch: 250
  batch_size: 64
