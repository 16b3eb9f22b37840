version: v2
lint:
  use: [STANDARD]
  ignore: [grpc, onnx, tensorboard] # Their names are fixed by others.
breaking:
  use: [FILE]
