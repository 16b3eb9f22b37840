muster_family(
  FUSED fused_mlp.cc mlp_config.cc mlp_network.cc
  TORCH mlp_model.cc mlp_script.cc torch_mlp.cc)
