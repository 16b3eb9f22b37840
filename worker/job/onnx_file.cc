#include "worker/job/onnx_file.h"

#include <utility>
#include <variant>

#include "core/wire/json.h"
#include "nlohmann/json.hpp"
#include "onnx/model.pb.h"

namespace muster {
namespace {

constexpr const char* kMlDomain = "ai.onnx.ml";

void SetTensor(OnnxTensor tensor, onnx::Tensor& out) {
  out.set_data_type(static_cast<int32_t>(tensor.type));
  out.mutable_dims()->Assign(tensor.shape.begin(), tensor.shape.end());
  out.mutable_string_data()->Assign(tensor.texts.begin(), tensor.texts.end());
  if (tensor.type != OnnxTensor::Type::kString) out.set_raw_data(std::move(tensor.bytes));
}

void SetAttribute(const OnnxGraph::Attribute& value, onnx::Attribute& out) {
  enum : uint8_t { kInt = 2, kTensor = 4, kInts = 7 };
  if (const auto* number = std::get_if<int64_t>(&value)) {
    out.set_type(kInt);
    out.set_i(*number);
  } else if (const auto* numbers = std::get_if<std::vector<int64_t>>(&value)) {
    out.set_type(kInts);
    out.mutable_ints()->Assign(numbers->begin(), numbers->end());
  } else {
    out.set_type(kTensor);
    SetTensor(std::get<OnnxTensor>(value), *out.mutable_t());
  }
}

void SetPort(const OnnxGraph::Port& port, onnx::Value& out) {
  out.set_name(port.name);
  onnx::Value::TensorType& type = *out.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(port.type));
  type.mutable_shape()->add_dim()->set_dim_param("rows");
  if (port.width > 0) type.mutable_shape()->add_dim()->set_dim_value(port.width);
}

}  // namespace

std::string OnnxFile(OnnxGraph graph, const Schema& schema) {
  onnx::Model model;
  model.set_ir_version(9);
  model.set_producer_name("muster");
  for (const auto& [domain, version] : {std::pair("", 19), std::pair(kMlDomain, 4)}) {
    onnx::OperatorSet& operators = *model.add_opset_import();
    operators.set_domain(domain);
    operators.set_version(version);
  }
  if (schema.target.categorical()) {
    onnx::Entry& classes = *model.add_metadata_props();
    classes.set_key("classes");
    classes.set_value(Dump(schema.target.categories));
  }
  onnx::Graph& out = *model.mutable_graph();
  out.set_name("muster");
  for (const OnnxGraph::Port& port : graph.inputs) SetPort(port, *out.add_input());
  for (const OnnxGraph::Port& port : graph.outputs) SetPort(port, *out.add_output());
  for (auto& [name, tensor] : graph.constants) {
    onnx::Tensor& constant = *out.add_initializer();
    constant.set_name(name);
    SetTensor(std::move(tensor), constant);
  }
  for (const OnnxGraph::Node& node : graph.nodes) {
    onnx::Node& added = *out.add_node();
    added.set_op_type(node.type);
    if (node.type == "LabelEncoder") added.set_domain(kMlDomain);
    added.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
    added.add_output(node.output);
    for (const auto& [name, value] : node.attributes) {
      onnx::Attribute& attribute = *added.add_attribute();
      attribute.set_name(name);
      SetAttribute(value, attribute);
    }
  }
  return model.SerializeAsString();
}

}  // namespace muster
