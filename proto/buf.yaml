version: v2
lint:
  use: [STANDARD]
  ignore: [grpc] # Its names are fixed by the standard.
breaking:
  use: [FILE]
