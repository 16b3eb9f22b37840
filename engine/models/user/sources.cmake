muster_family(
  TORCH exported_graph.cc exported_operands.cc exported_program.cc fast_kernels.cc output_rules.cc
        program.cc script_program.cc user_engine.cc user_model.cc user_passes.cc user_state.cc
        adapted_operators.cc)
muster_hot_sources(${CMAKE_CURRENT_LIST_DIR}/fast_kernels.cc)
