muster_family(
  FUSED fused_mlp.cc mlp_config.cc mlp_network.cc mlp_onnx.cc tabular.cc
  TORCH mlp_model.cc mlp_script.cc torch_mlp.cc)
