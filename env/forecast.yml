# The benchmark's forecasting peers, which need older NumPy and pandas than python.yml has.
name: muster-forecast
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12.15
  - pytorch=2.10.0=cpu_mkl*
  - lightning=2.6.6
  - gluonts=0.16.2
  - u8darts=0.40.0
