#include "engine/models/user/program/exported_operands.h"

#include <array>
#include <utility>

#include "ATen/ScalarOps.h"
#include "ATen/core/jit_type.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

Operand Constant(c10::IValue value) {
  return [value = std::move(value)](const Registers& /*registers*/) { return value; };
}

template <typename T, size_t kSize>
T Numbered(const std::array<T, kSize>& from_one, const Json& number, std::string_view what) {
  const size_t index = number.get<size_t>() - 1;
  if (index >= kSize)
    Refuse("it has the ", what, " number ", number.dump(), ", which Muster lacks");
  return from_one.at(index);
}

// JSON has no infinity, so it is a string.
double FloatOf(const Json& value) {
  return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
}

c10::TypePtr Plain(const c10::TypePtr& type) {
  const auto optional = type == nullptr ? nullptr : type->cast<c10::OptionalType>();
  return optional == nullptr ? type : optional->getElementType();
}

// Python lets a number stand for a tensor, and one kind of number for another.
Operand Coerced(Operand operand, const c10::TypePtr& type) {
  const auto convert = [&operand](auto to) -> Operand {
    return [operand = std::move(operand), to](const Registers& registers) {
      const c10::IValue value = operand(registers);
      return value.isScalar() ? c10::IValue(to(value.toScalar())) : value;
    };
  };
  switch (type == nullptr ? c10::TypeKind::AnyType : type->kind()) {
    case c10::TypeKind::TensorType:
      return convert(
          [](const c10::Scalar& number) { return at::native::wrapped_scalar_tensor(number); });
    case c10::TypeKind::FloatType:
      return convert([](const c10::Scalar& number) { return number.toDouble(); });
    case c10::TypeKind::IntType:
      return convert([](const c10::Scalar& number) { return number.toLong(); });
    case c10::TypeKind::BoolType:
      return convert([](const c10::Scalar& number) { return number.toBool(); });
    default:
      return operand;
  }
}

// The kind of a list's items, or nothing if `kind` is not a list's.
std::string ItemKind(const std::string& kind) {
  if (kind == "as_int_lists") return "as_ints";
  return kind.ends_with('s') ? kind.substr(0, kind.size() - 1) : "";
}

bool IsUnion(const std::string& kind) {
  return kind.starts_with("as_sym_") || kind == "as_optional_tensor";
}

void AppendNames(const std::string& kind, const Json& value, std::vector<std::string>& names) {
  if (const std::string item_kind = ItemKind(kind); !item_kind.empty()) {
    for (const Json& item : value) AppendNames(item_kind, item, names);
  } else if (IsUnion(kind)) {
    AppendNames(value.begin().key(), value.front(), names);
  } else if (kind == "as_tensor") {
    names.push_back(value.at("name"));
  } else {
    names.push_back(kind == "as_name" ? value.get<std::string>() : "");
  }
}

}  // namespace

at::ScalarType ScalarTypeOf(const Json& number) {
  constexpr std::array kTypes = {
      at::kByte,          at::kChar,  at::kShort,   at::kInt,         at::kLong,
      at::kHalf,          at::kFloat, at::kDouble,  at::kComplexHalf, at::kComplexFloat,
      at::kComplexDouble, at::kBool,  at::kBFloat16};
  return Numbered(kTypes, number, "dtype");
}

std::vector<std::string> NamesIn(const Json& argument) {
  std::vector<std::string> names;
  AppendNames(argument.begin().key(), argument.front(), names);
  return names;
}

int Operands::Define(const std::string& name) { return registers_[name] = size_++; }

std::vector<int> Operands::TakeReads() { return std::exchange(reads_, {}); }

Operand Operands::Compile(const Json& argument, const c10::TypePtr& type) {
  const size_t reads = reads_.size();
  const std::string& kind = argument.begin().key();
  const c10::TypePtr plain = Plain(type);
  Operand operand;
  if (!ItemKind(kind).empty()) {
    operand = List(ItemKind(kind), argument.front(), plain);
  } else if (kind != "as_none" && plain != nullptr && plain->kind() == c10::TypeKind::ListType) {
    operand = List(kind, Json::array({argument.front()}), plain);
  } else {
    operand = Single(kind, argument.front());
    if (kind != "as_tensor") operand = Coerced(std::move(operand), plain);
  }
  return reads_.size() == reads ? Constant(operand({})) : operand;
}

Operand Operands::Single(const std::string& kind, const Json& value) {
  using Format = at::MemoryFormat;
  if (IsUnion(kind)) return Single(value.begin().key(), value.front());
  if (kind == "as_tensor") return Read(value.at("name"));
  if (kind == "as_name") return Read(value);
  if (kind == "as_none") return Constant({});
  if (kind == "as_int") return Constant(value.get<int64_t>());
  if (kind == "as_float") return Constant(FloatOf(value));
  if (kind == "as_bool") return Constant(value.get<bool>());
  if (kind == "as_string") return Constant(value.get<std::string>());
  if (kind == "as_device") return Constant(loading_.device);
  if (kind == "as_scalar_type") return Constant(loading_.Cast(ScalarTypeOf(value)));
  if (kind == "as_complex") {
    return Constant(c10::complex<double>(FloatOf(value.at("real")), FloatOf(value.at("imag"))));
  }
  if (kind == "as_layout") {
    return Constant(Numbered(std::array{at::kSparse, at::kSparseCsr, at::kSparseCsc, at::kSparseBsr,
                                        at::kSparseBsc, at::kMkldnn, at::kStrided},
                             value, "layout"));
  }
  if (kind == "as_memory_format") {
    return Constant(Numbered(std::array{Format::Contiguous, Format::ChannelsLast,
                                        Format::ChannelsLast3d, Format::Preserve},
                             value, "memory format"));
  }
  Refuse("it has an argument of the kind ", kind, ", which Muster lacks");
}

Operand Operands::List(const std::string& kind, const Json& items, const c10::TypePtr& type) {
  const auto list = type == nullptr ? nullptr : type->cast<c10::ListType>();
  const c10::TypePtr element = list == nullptr ? c10::AnyType::get() : list->getElementType();
  std::vector<Operand> operands;
  for (const Json& item : items) operands.push_back(Compile(Json::object({{kind, item}}), element));
  return [element, operands = std::move(operands)](const Registers& registers) {
    c10::impl::GenericList values(element);  // NOLINT(misc-const-correctness): a handle.
    values.reserve(operands.size());
    for (const Operand& operand : operands) values.push_back(operand(registers));
    return c10::IValue(values);
  };
}

Operand Operands::Read(const std::string& name) {
  const auto found = registers_.find(name);
  if (found == registers_.end()) Refuse("it uses ", name, " before that has a value");
  reads_.push_back(found->second);
  return [place = found->second](const Registers& registers) { return registers[place]; };
}

}  // namespace muster
