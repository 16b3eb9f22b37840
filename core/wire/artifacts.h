#pragma once

// The file names of a job's artifacts in its results folder.
namespace muster {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kCardFile = "model.json";
inline constexpr const char* kScriptFile = "model.pt";
inline constexpr const char* kOnnxFile = "model.onnx";
// The copies of model.path and model.eval_path.
inline constexpr const char* kProgramFile = "program.bin";
inline constexpr const char* kEvalProgramFile = "program-eval.bin";
// A user's loss and metrics, as a Functions message.
inline constexpr const char* kFunctionsFile = "functions.bin";

}  // namespace muster
