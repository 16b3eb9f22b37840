# Income from census answers: no header, "?" for gaps, and test labels that end in a full stop.
# examples/README.md says where to get the data.
name: adult
data:
  train: ${MUSTER_DATA_DIR}/adult/adult-train.csv
  test: ${MUSTER_DATA_DIR}/adult/adult-test.csv
  target: c15
  labels: {">50K.": ">50K", "<=50K.": "<=50K"}
train:
  epochs: 5
  batch_size: 256
