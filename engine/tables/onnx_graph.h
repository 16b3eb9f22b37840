#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace muster {

// A constant of an ONNX graph.
struct OnnxTensor {
  // The numbers are ONNX's.
  enum class Type : uint8_t { kFloat = 1, kInt64 = 7, kString = 8, kDouble = 11 };

  // Without a shape, it is a vector.
  template <typename T>
  static OnnxTensor Of(const std::vector<T>& values, const std::vector<int64_t>& shape = {}) {
    OnnxTensor tensor{.shape = shape.empty() ? std::vector{std::ssize(values)} : shape};
    if constexpr (std::is_same_v<T, std::string>) {
      tensor.texts = values;
    } else {
      static_assert(std::is_floating_point_v<T> || std::is_same_v<T, int64_t>);
      tensor.type = std::is_same_v<T, float> ? Type::kFloat : Type::kDouble;
      if (std::is_integral_v<T>) tensor.type = Type::kInt64;
      tensor.bytes.assign(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    }
    return tensor;
  }

  Type type = Type::kString;
  std::vector<int64_t> shape;
  std::string bytes;
  std::vector<std::string> texts;
};

// An ONNX graph as plain data, and the means to build it. A value is known by its name. The
// operators are those of ai.onnx 19, and LabelEncoder of ai.onnx.ml 4.
struct OnnxGraph {
  using Attribute = std::variant<int64_t, std::vector<int64_t>, OnnxTensor>;

  struct Node {
    std::string type;
    std::vector<std::string> inputs;
    std::string output;
    std::map<std::string, Attribute> attributes;
  };

  // An input or an output. It has a value for each row, or with a `width`, that many.
  struct Port {
    std::string name;
    OnnxTensor::Type type;
    int64_t width = 0;
  };

  template <typename T>
  std::string Constant(const std::vector<T>& values, const std::vector<int64_t>& shape = {}) {
    return constants.emplace_back(NewName(), OnnxTensor::Of(values, shape)).first;
  }

  std::string Add(std::string type, std::vector<std::string> operands,
                  std::map<std::string, Attribute> attributes = {}) {
    nodes.push_back({std::move(type), std::move(operands), NewName(), std::move(attributes)});
    return nodes.back().output;
  }

  std::string Cast(const std::string& value, OnnxTensor::Type type) {
    return Add("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
  }
  std::string Concat(std::vector<std::string> values, int64_t axis) {
    return Add("Concat", std::move(values), {{"axis", axis}});
  }
  std::string Unsqueeze(const std::string& value, int64_t axis) {
    return Add("Unsqueeze", {value, Constant(std::vector{axis})});
  }
  std::string Transpose(const std::string& value, std::vector<int64_t> order) {
    return Add("Transpose", {value}, {{"perm", std::move(order)}});
  }

  std::string NewName() const { return prefix + std::to_string(nodes.size() + constants.size()); }

  std::string prefix = "_";  // Begins the names of the inner values, and no input's.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  std::vector<std::pair<std::string, OnnxTensor>> constants;
};

}  // namespace muster
