# The loop and the fused engine. Nothing here includes a Torch header.
muster_library(muster_engine HOT
  SOURCES auc.cc embedding_rows.cc fused_engine.cc fused_network.cc gradient_sum.cc host_steps.cc kernels/kernels.cc
          made_up_samples.cc model.cc optimizer_sweep.cc row_samples.cc schedule.cc scoring.cc
          step_timer.cc streamed_samples.cc tensors.cc trainer.cc
          series/backtest.cc series/folded_layer.cc series/forecasts.cc series/fused_forecaster.cc
          series/heads.cc series/recurrent_model.cc series/recurrent_network.cc series/sampling.cc
          series/unrolling.cc series/window_samples.cc series/windows.cc user/blocked_product.cc
  DEPS muster_core
  PRIVATE_DEPS hwy::hwy hwy::hwy_contrib OpenMP::OpenMP_CXX)

# All that does, each file of which is slow to compile.
muster_library(muster_engine_torch
  SOURCES c10d_parts.cc gloo_collective.cc safetensors.cc torch_batch.cc torch_engine.cc
          torch_model.cc torch_step.cc torchscript_export.cc
          device/device.cc device/device_check.cc device/device_collective.cc device/device_steps.cc
          device/no_cuda.cc
          series/forecaster_script.cc series/torch_forecaster.cc
          user/exported_graph.cc user/exported_operands.cc user/exported_program.cc user/fast_kernels.cc
          user/output_rules.cc user/program.cc user/script_program.cc user/user_engine.cc user/user_passes.cc
          user/user_state.cc
  DEPS muster_engine
  PRIVATE_DEPS nlohmann_json::nlohmann_json torch)
target_compile_definitions(muster_engine_torch PRIVATE AT_PER_OPERATOR_HEADERS USE_DISTRIBUTED)
target_compile_options(muster_engine_torch PRIVATE -Wno-maybe-uninitialized) # In c10's headers.
set_source_files_properties(gloo_collective.cc PROPERTIES
  COMPILE_DEFINITIONS USE_C10D_GLOO
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/gloo_headers)
muster_hot_sources(user/fast_kernels.cc)
