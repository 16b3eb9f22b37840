# Added to python.yml for `./dev test --large-models`: the libraries of published models.
name: muster-models
channels: [conda-forge, nodefaults]
dependencies:
  - peft=0.18.1
  - timm=1.0.27
  - transformers=5.17.0
