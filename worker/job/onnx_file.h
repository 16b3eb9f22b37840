#pragma once

#include <string>

#include "core/data/schema.h"
#include "engine/tables/onnx_graph.h"

namespace muster {

// Returns the bytes of model.onnx. Its metadata lists the schema's classes, if it has any.
std::string OnnxFile(OnnxGraph graph, const Schema& schema);

}  // namespace muster
