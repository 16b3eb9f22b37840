# A minute's search for an ensemble that prices diamonds. examples/README.md says where to get the data.
name: diamonds
data:
  train: ${MUSTER_DATA_DIR}/tables/diamonds.csv.gz
  test: {fraction: 0.2}
  target: price
  ignore: [rownames]
model: auto
