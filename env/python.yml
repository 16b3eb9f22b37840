# The end-to-end tests, and the peers that the benchmark measures.
name: muster-python
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12.15
  - pytorch=2.10.0=cpu_mkl*
  - torchvision=0.25.0=cpu*
  - pillow=12.3.0
  - lightning=2.6.6
  - numpy=2.5.4
  - pandas=3.0.6
  - pyarrow=24.0.0
  - scikit-learn=1.9.1
  - postgresql=18.6
  - safetensors=0.8.0
  - onnxruntime=1.24.2=*cpu
  - tensorboard=2.20.0
  - pyyaml=6.0.3
  - psutil=7.2.2
  - tqdm=4.70.1
  - ipykernel=7.4.0
  - prometheus_client=0.26.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - cryptography=50.0.2
  - openpyxl=3.1.5
  - xlsxwriter=3.2.9
  - grpcio=1.78.1
  - protobuf=6.33.5
  - grpcurl=1.9.3
  - mypy=1.20.0
