muster_family(
  FUSED folded_layer.cc fused_recurrent.cc recurrent_config.cc recurrent_network.cc sampling.cc unrolling.cc
  TORCH recurrent_model.cc recurrent_script.cc torch_recurrent.cc)
