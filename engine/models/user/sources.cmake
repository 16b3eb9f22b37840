muster_family(
  TORCH program/exported_graph.cc program/exported_operands.cc program/exported_program.cc
        program/reduction.cc program/program.cc program/script_program.cc program/user_function.cc
        program/adapted_operators.cc batch_coupling.cc fast_kernels.cc output_rules.cc user_engine.cc
        user_inputs.cc user_loss.cc user_model.cc user_passes.cc user_scores.cc user_state.cc)
muster_hot_sources(${CMAKE_CURRENT_LIST_DIR}/fast_kernels.cc)
