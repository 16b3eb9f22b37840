# Seven kinds of forest, from a map's figures. examples/README.md says where to get the data.
name: covertype
data:
  train:
    - ${MUSTER_DATA_DIR}/covertype/covertype_validate.csv
    - ${MUSTER_DATA_DIR}/covertype/covertype_serving.csv
  test: ${MUSTER_DATA_DIR}/covertype/covertype_testing.csv
  target: Cover_Type
  task: classification
  categorical: [Soil_Type]
model: {type: mlp, hidden: [256, 256]}
train:
  epochs: 20
  batch_size: 256
