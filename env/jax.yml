# JAX, the fastest peer that the benchmark has on small models.
name: muster-jax
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12.15
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - optax=0.2.8
  - pandas=3.0.6
  - safetensors=0.8.0
