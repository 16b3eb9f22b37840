muster_family(
  FUSED direct_config.cc direct_forecasts.cc direct_network.cc direct_samples.cc fused_direct.cc
  TORCH direct_model.cc torch_direct.cc)
