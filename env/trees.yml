# The boosted trees that the benchmark sets `model: auto` against.
name: muster-trees
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12.15
  - lightgbm=4.7.0=cpu*
  - catboost=1.2.10
  - optuna=4.8.0
  - scikit-learn=1.9.1
  - pyarrow=25.0.0
