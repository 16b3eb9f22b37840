// The table of model types decides what a job may say of its model.

#include "core/wire/model_types.h"

#include "coordinator/spec/model_rules.h"
#include "tests/expect.h"

namespace muster {
namespace {

using google::protobuf::FieldDescriptor;

// Gives a field any value.
void SetField(const FieldDescriptor* field, v1::ModelSpec& model) {
  const auto* reflection = v1::ModelSpec::GetReflection();
  const bool list = field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return list ? reflection->AddInt32(&model, field, 1) : reflection->SetInt32(&model, field, 1);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return list ? reflection->AddDouble(&model, field, 1)
                  : reflection->SetDouble(&model, field, 1);
    case FieldDescriptor::CPPTYPE_BOOL:
      return reflection->SetBool(&model, field, true);
    case FieldDescriptor::CPPTYPE_STRING:
      return reflection->SetString(&model, field, "x");
    default:
      reflection->AddMessage(&model, field);
  }
}

v1::JobSpec JobOf(const ModelType& type) {
  v1::JobSpec spec;
  spec.mutable_model()->set_type(type.name);
  if (type.data == DataKind::kSeries) spec.mutable_data()->mutable_series();
  return spec;
}

TEST(ModelTypesTest, EveryRowHasRulesABackendAndOnlyKeysThatExist) {
  for (const ModelType& type : ModelTypes()) {
    SCOPED_TRACE(type.name);
    EXPECT_EQ(FindModelType(JobOf(type)), &type);
    EXPECT_NE(RulesOf(JobOf(type)), nullptr);
    EXPECT_TRUE(type.Supports("", "float32"));
    for (const auto& keys : {type.shaping_keys, type.other_keys}) {
      for (const std::string_view key : keys) {
        EXPECT_NE(v1::ModelSpec::descriptor()->FindFieldByName(key), nullptr) << key;
      }
    }
  }
}

TEST(ModelTypesTest, AKeyIsRefusedJustWhenItsTypesRowLacksIt) {
  for (int i = 0; i < v1::ModelSpec::descriptor()->field_count(); ++i) {
    const FieldDescriptor* field = v1::ModelSpec::descriptor()->field(i);
    int takers = 0;
    for (const ModelType& type : ModelTypes()) {
      v1::JobSpec spec = JobOf(type);
      SetField(field, *spec.mutable_model());
      spec.mutable_model()->set_type(type.name);
      // A prediction_length turns `auto` and `ensemble` into their rows for series.
      if (FindModelType(spec) != &type) continue;
      const absl::Status status = ResolveModelType(spec);
      takers += status.ok() ? 1 : 0;
      EXPECT_TRUE(type.Takes(field->name())
                      ? testing::AssertionResult(status.ok())
                      : FailsWith(status, absl::StrCat("model.", field->name(),
                                                       ": applies only to type: ")))
          << type.name << " with " << field->name();
    }
    EXPECT_GT(takers, 0) << "no type takes " << field->name();
  }
}

TEST(ModelTypesTest, ARefusalNamesTheTypesForTheJobsKindOfDataFirst) {
  v1::JobSpec spec;
  spec.mutable_model()->set_type("linear");
  spec.mutable_model()->set_layers(2);
  EXPECT_TRUE(FailsWith(ResolveModelType(spec), "applies only to type: rnn, deepar or direct;"));
  spec.mutable_model()->set_dropout(0.5);
  EXPECT_TRUE(
      FailsWith(ResolveModelType(spec), "model.dropout: applies only to type: mlp or tabular;"));
}

TEST(ModelTypesTest, AJobGetsItsTypesFirstBackendThatSuitsIt) {
  v1::JobSpec spec;
  spec.mutable_model()->set_type("mlp");
  EXPECT_EQ(BackendOf(spec, "cpu"), "fused");
  EXPECT_EQ(BackendOf(spec, "cuda:1"), "torch");
  spec.mutable_train()->set_precision("bf16");
  EXPECT_EQ(BackendOf(spec, "cpu"), "fused");
  spec.clear_train();
  spec.mutable_model()->set_type("torch");
  EXPECT_EQ(BackendOf(spec, "cpu"), "torch");
}

}  // namespace
}  // namespace muster
