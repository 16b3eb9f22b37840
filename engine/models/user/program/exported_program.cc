// Runs a .pt2 file: a zip of raw tensors, and of a graph in JSON.

#include <map>
#include <utility>

#include "ATen/ops/empty.h"
#include "ATen/ops/from_blob.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/wording.h"
#include "engine/models/user/program/archive.h"
#include "engine/models/user/program/exported_graph.h"
#include "nlohmann/json.hpp"
#include "torch/csrc/api/include/torch/version.h"

namespace muster {
namespace {

constexpr int kSchemaVersion = 8;
constexpr std::string_view kExportAgain =
    "Export it with at least 2 samples, and with dynamic_shapes=({0: torch.export.Dim.DYNAMIC},) "
    "for each input.";

// Returns a tensor's sizes, with -1 for a size that may vary.
std::vector<int64_t> SizesOf(const Json& sizes) {
  std::vector<int64_t> numbers;
  for (const Json& size : sizes) numbers.push_back(size.value("as_int", int64_t{-1}));
  return numbers;
}

// Names the leaves of `tree`, which is how PyTorch describes nested tuples, dicts and their kin.
void NameLeaves(const Json& tree, const std::string& name, const Json& module,
                std::vector<std::string>& names) {
  if (tree.at("type").is_null()) return names.push_back(name);
  Json keys = tree.at("context");
  if (tree.at("type") == "collections.namedtuple") {
    keys = module.value("treespec_namedtuple_fields", Json::object())
               .value(keys.get<std::string>(), Json::object())
               .value("field_names", Json());
  } else if (keys.is_string()) {
    keys = Json::parse(keys.get<std::string>(), nullptr, /*allow_exceptions=*/false);
  }
  if (keys.contains("dict_context")) keys = Json(keys.at("dict_context"));  // A defaultdict.
  if (keys.is_array() && !keys.empty() && keys[0].is_array()) keys = Json(keys[0]);  // A dataclass.
  for (size_t i = 0; const Json& child : tree.at("children_spec")) {
    const bool named = keys.is_array() && i < keys.size() && keys[i].is_string();
    NameLeaves(child, OutputName(name, named ? keys[i].get<std::string>() : absl::StrCat(i)),
               module, names);
    ++i;
  }
}

class ExportedFile {
 public:
  explicit ExportedFile(std::string_view file) : archive_(ReaderOf(file)) {}

  Json ReadJson(const std::string& name) {
    if (!archive_.hasRecord(name)) {
      Refuse("the file has no ", name, ". Export the model with PyTorch 2.9 or later.");
    }
    const auto [bytes, size] = archive_.getRecord(name);
    return Json::parse(std::string_view(static_cast<const char*>(bytes.get()), size));
  }

  // Two names for the same data give the same tensor.
  at::Tensor ReadTensor(const std::string& name, bool constant) {
    const std::string kind = constant ? "constants" : "weights";
    Json& listed = lists_[kind];
    if (listed.is_null())
      listed = ReadJson(absl::StrCat("data/", kind, "/model_", kind, "_config.json"));
    const Json& entry = listed.at("config").at(name);
    if (entry.at("use_pickle") == true) Refuse(Quoted(name), " is not a plain tensor");
    const Json& meta = entry.at("tensor_meta");
    const std::string path =
        absl::StrCat("data/", kind, "/", entry.at("path_name").get<std::string>());
    at::Tensor& tensor = tensors_[path + meta.dump()];
    if (tensor.defined()) return tensor;

    const at::ScalarType type = ScalarTypeOf(meta.at("dtype"));
    const size_t size = archive_.getRecordSize(path);
    const at::Tensor all = at::empty({static_cast<int64_t>(size / c10::elementSize(type))}, type);
    if (size != all.nbytes()) Refuse(Quoted(name), " is damaged");
    if (size > 0) archive_.getRecord(path, all.data_ptr(), size);
    tensor = all.as_strided(SizesOf(meta.at("sizes")), SizesOf(meta.at("strides")),
                            meta.at("storage_offset").at("as_int").get<int64_t>())
                 .variable_data();
    return tensor.requires_grad_(!constant && meta.at("requires_grad") == true);
  }

 private:
  Archive archive_;
  std::map<std::string, Json> lists_;
  std::map<std::string, at::Tensor> tensors_;
};

class ExportedProgram : public Program {
 public:
  ExportedProgram(std::string_view bytes, LoadContext& loading) {
    ExportedFile file(bytes);
    Json model = file.ReadJson("models/model.json");
    const std::string made_by = "PyTorch " + model.value("torch_version", "of an unknown version");
    if (const Json& major = model.at("schema_version").at("major"); major != kSchemaVersion) {
      Refuse("the file has schema version ", major.dump(), ", from ", made_by,
             ", and Muster runs version ", kSchemaVersion, ". Export it with PyTorch ",
             TORCH_VERSION, ".");
    }
    Json& module = model.at("graph_module");
    const Json& inputs = module.at("signature").at("input_specs");
    for (const Json& spec : inputs) TakeState(spec.begin().key(), spec.front(), file, loading);
    for (const Json& spec : inputs)
      TakeInput(spec.begin().key(), spec.front(), model, file, loading);
    TakeOutputs(module, loading);

    std::set<std::string> unknown;
    graph_.emplace(module.at("graph"), loading, unknown);
    if (unknown.empty()) return;
    Refuse("it calls ", absl::StrJoin(unknown, ", "), ", which the workers' LibTorch ",
           TORCH_VERSION, " cannot run. The file is from ", made_by, ".");
  }

  std::vector<Output> Run(const std::vector<at::Tensor>& inputs) override {
    outputs_ = inputs_;
    for (size_t i = 0; i < inputs.size(); ++i) outputs_[input_places_[i]] = inputs[i];
    graph_->Run(outputs_);  // NOLINT(bugprone-unchecked-optional-access)
    std::vector<Output> tensors;
    tensors.reserve(returned_.size());
    for (const auto& [place, name, reduction] : returned_) {
      tensors.push_back({name, outputs_.at(place).toTensor(),
                         reduction ? reduction->Read(outputs_) : std::nullopt});
    }
    return tensors;
  }

  void StoreBuffers() override {
    for (const auto& [place, buffer] : mutations_)
      buffer.copy_(outputs_.at(place).toTensor().detach());
    outputs_.clear();
  }

 private:
  // An output that is a tensor.
  struct Returned {
    size_t place;
    std::string name;
    std::optional<ReductionReader> reduction;
  };

  static void TakeState(const std::string& kind, const Json& spec, ExportedFile& file,
                        LoadContext& loading) {
    using Kind = ModelTensor::Kind;
    const bool lists = loading.mode == LoadContext::Mode::kTraining ||
                       loading.mode == LoadContext::Mode::kFunction;
    if (!lists || (kind != "parameter" && kind != "buffer")) return;
    const std::string name = spec.at(kind + "_name");
    const bool saved = spec.value("persistent", true);
    const Kind of_buffer = saved ? Kind::kBuffer : Kind::kUnsavedBuffer;
    loading.Add(name, kind == "parameter" ? Kind::kParameter : of_buffer,
                file.ReadTensor(name, !saved));
  }

  void TakeInput(const std::string& kind, const Json& spec, const Json& model, ExportedFile& file,
                 LoadContext& loading) {
    c10::IValue& input = inputs_.emplace_back();
    if (kind == "parameter" || kind == "buffer") {
      input = loading.Find(spec.at(kind + "_name")).handles.front();
    } else if (kind == "tensor_constant") {
      const at::Tensor constant = file.ReadTensor(spec.at("tensor_constant_name"), true);
      input = constant.to(loading.device, loading.Cast(constant.scalar_type()));
    } else if (kind == "user_input" && spec.at("arg").contains("as_tensor")) {
      input_places_.push_back(inputs_.size() - 1);
      TakeArgument(NamesIn(spec.at("arg")).front(), model, loading);
    } else if (kind != "constant_input") {  // A constant input's value is in the graph.
      Refuse("it has an input of the kind ", kind, " that is not a tensor");
    }
  }

  void TakeArgument(const std::string& name, const Json& model, const LoadContext& loading) {
    const Json& meta = model.at("graph_module").at("graph").at("tensor_values").at(name);
    std::vector<int64_t> sizes = SizesOf(meta.at("sizes"));
    const at::ScalarType type = loading.Cast(ScalarTypeOf(meta.at("dtype")));
    if (loading.mode == LoadContext::Mode::kFunction)
      return arguments_.push_back({name, true, type, sizes});
    // Some operators crash on a batch that they were not exported for.
    if (sizes.empty() || sizes.front() >= 0) {
      Refuse("its input ", name, " is fixed to a batch of ", sizes.empty() ? 0 : sizes.front(),
             ". ", kExportAgain);
    }
    const std::vector<std::string> expression =
        absl::StrSplit(meta.at("sizes").front().front().at("expr_str").get<std::string>(), '\'');
    const Json range =
        expression.size() == 3 && expression.front() == "Symbol("
            ? model.at("range_constraints").value(expression[1], Json::object({{"min_val", 0}}))
            : Json::object();
    if (!range.contains("min_val") || range.at("min_val") > 2) {
      Refuse("its input ", name, " does not take batches of every size. ", kExportAgain);
    }
    if (const Json most = range.value("max_val", Json()); most.is_number()) {
      most_rows_ = std::clamp<int64_t>(most.get<int64_t>(), 1, most_rows_);
    }
    sizes.erase(sizes.begin());
    arguments_.push_back({name, true, type, sizes});
  }

  void TakeOutputs(Json& module, LoadContext& loading) {
    const std::string tree = module.at("module_call_graph").at(0).at("signature").at("out_spec");
    std::vector<std::string> names;
    NameLeaves(Json::parse(tree).at(1), "", module, names);
    size_t leaf = 0;
    const Json& specs = module.at("signature").at("output_specs");
    for (size_t place = 0; place < specs.size(); ++place) {
      const std::string& kind = specs[place].begin().key();
      const Json& spec = specs[place].front();
      if (kind == "buffer_mutation") {
        mutations_.emplace_back(place, loading.Find(spec.at("buffer_name")).handles.front());
      } else if (kind == "user_output") {
        if (spec.at("arg").contains("as_tensor")) {
          returned_.push_back(
              {place, names.at(leaf),
               ReductionReader::Attach(module.at("graph"), NamesIn(spec.at("arg")).front())});
        }
        ++leaf;
      } else if (kind != "user_input_mutation") {
        Refuse("it has an output of the kind ", kind, ", which Muster lacks");
      }
    }
  }

  std::optional<ExportedGraph> graph_;
  ExportedGraph::Stack inputs_;  // The graph's inputs, with gaps for the arguments.
  std::vector<size_t> input_places_;
  ExportedGraph::Stack outputs_;
  std::vector<Returned> returned_;
  // Pairs the index of an output with the buffer whose new value it is.
  std::vector<std::pair<size_t, at::Tensor>> mutations_;
};

}  // namespace

std::unique_ptr<Program> LoadExported(std::string_view file, LoadContext& loading) {
  return std::make_unique<ExportedProgram>(file, loading);
}

}  // namespace muster
