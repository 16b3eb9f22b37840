version: v2
lint:
  use: [STANDARD]
  ignore: [grpc, tensorboard] # Their names are fixed by others.
breaking:
  use: [FILE]
