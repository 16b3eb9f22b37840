// A CSV file for each kind of record: epochs, steps, device stats and final scores.

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/results/csv_cell.h"
#include "client/results/flat_records.h"
#include "client/results/job_log.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// The base of the CSV logs. Each row is one line, and ends with the job's name, so that the files
// of several jobs can be joined. A row has a key, its epoch or step, so that a rewind can remove
// the rows past it.
class CsvLog : public JobLog {
 public:
  using JobLog::JobLog;

  void Add(const v1::Event& event) final {
    if (event.has_submitted()) name_ = event.submitted().name();
    if (event.resumed().has_name()) name_ = event.resumed().name();
    Take(event);
  }

 protected:
  virtual void Take(const v1::Event& event) = 0;

  bool has_columns() const { return !columns_.empty(); }

  void SetColumns(std::vector<std::string> names) {
    columns_ = std::move(names);
    file().Append(absl::StrJoin(columns_, ",") + "\n");
  }

  // Makes a column of every field of `record`, for records that do not all set the same fields.
  void UseAllFields(const google::protobuf::Descriptor& record) {
    if (has_columns()) return;
    std::vector<std::string> names(record.field_count());
    for (int i = 0; i < record.field_count(); ++i) names[i] = record.field(i)->name();
    names.insert(names.end(), {"time", "name"});
    SetColumns(std::move(names));
  }

  // Appends a row. If no columns are set yet, the row's fields become the columns.
  void AddRow(int64_t key, Json fields) {
    fields["name"] = name_;
    if (!has_columns()) {
      std::vector<std::string> names;
      for (const auto& [name, value] : fields.items()) names.push_back(name);
      SetColumns(std::move(names));
    }
    std::string line;
    for (const std::string& column : columns_) {
      if (&column != columns_.data()) line += ',';
      const Json& value = fields[column];
      if (value.is_string()) {
        AppendCsvText(Printable(value.get<std::string>()), line);
      } else if (const std::string text = Dump(value); text != "null") {
        line += text;
      }
    }
    AddLine(key, line);
  }

  // Empties the file, and gives it other columns.
  void StartAgain(std::vector<std::string> names) {
    starts_.clear();
    file().CutTo(0);
    SetColumns(std::move(names));
  }

  void AddLine(int64_t key, std::string_view line) {
    if (starts_.empty() || key > starts_.back().first) starts_.emplace_back(key, file().size());
    file().Append(line);
    file().Append("\n");
  }

  void DropAfter(int64_t key) {
    for (; !starts_.empty() && starts_.back().first > key; starts_.pop_back()) {
      file().CutTo(starts_.back().second);
    }
  }

 private:
  std::string name_;
  std::vector<std::string> columns_;
  std::vector<std::pair<int64_t, size_t>> starts_;  // Where each key's first row is.
};

Json Timed(const google::protobuf::Message& record, const v1::Event& event) {
  Json fields = ToJson(record);
  fields["time"] = event.time();
  return fields;
}

class EpochLog : public CsvLog {
 public:
  explicit EpochLog(const ResultsFolder& folder)
      : CsvLog(folder.path() / kMetricsFile), folder_(folder) {
    file().Append("");
  }

 private:
  void Take(const v1::Event& event) override {
    if (event.has_epoch()) AddRow(event.epoch().epoch(), Flat(event.epoch()));
    if (event.has_rewound()) DropAfter(event.rewound().epoch());
    if (const auto earlier = folder_.FindAside(event.resumed().from_job())) {
      Inherit(ReadFile(*earlier / kMetricsFile).value_or(""), event.resumed().epoch());
    }
  }

  // Starts the log with the rows up to `epoch` from `text`, the log of the job that this one
  // resumes.
  void Inherit(const std::string& text, int64_t epoch) {
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
    if (has_columns() || lines.empty() || !lines.front().starts_with("epoch,")) return;
    SetColumns(absl::StrSplit(lines.front(), ','));
    for (const std::string_view line : lines) {
      int64_t own = 0;
      if (absl::SimpleAtoi(line.substr(0, line.find(',')), &own) && own <= epoch)
        AddLine(own, line);
    }
  }

  const ResultsFolder& folder_;
};

class StepLog : public CsvLog {
 public:
  using CsvLog::CsvLog;

 private:
  void Take(const v1::Event& event) override {
    if (event.has_rewound()) DropAfter(event.rewound().step());
    if (!event.has_step()) return;
    UseAllFields(*v1::StepStats::descriptor());
    const bool trains = event.step().stage() == v1::STAGE_FIT;
    AddRow(trains ? event.step().step() : 0, Timed(event.step(), event));
  }
};

class DeviceLog : public CsvLog {
 public:
  using CsvLog::CsvLog;

 private:
  void Take(const v1::Event& event) override {
    if (!event.has_device()) return;
    UseAllFields(*v1::DeviceStats::descriptor());
    AddRow(0, Timed(event.device(), event));
  }
};

class ScoreLog : public CsvLog {
 public:
  using CsvLog::CsvLog;

 private:
  void Take(const v1::Event& event) override {
    const v1::Finished& finished = event.finished();
    const auto add = [&](const char* stage, const v1::Scores& scores) {
      Json fields = {{"stage", stage}, {"step", finished.steps()}};
      fields.update(Flat(scores));
      AddRow(0, std::move(fields));
    };
    if (finished.has_validation()) add("validate", finished.validation());
    if (finished.has_test()) add("test", finished.test());
  }
};

// A later trial may bring a new column, or replace a provisional one. The file is then written
// anew.
class TrialLog : public CsvLog {
 public:
  using CsvLog::CsvLog;

 private:
  void Take(const v1::Event& event) override {
    if (!event.has_trial()) return;
    const v1::Trial& trial = event.trial();
    const bool in_order = trials_.empty() || trials_.rbegin()->first < trial.trial();
    trials_[trial.trial()] = trial;
    const Json row = RowOf(trial);
    const size_t before = names_.size();
    for (const auto& [name, value] : row.items()) {
      if (std::ranges::count(names_, name) == 0) names_.push_back(name);
    }
    if (in_order && names_.size() == before) return AddRow(0, row);
    std::vector<std::string> columns = names_;
    columns.emplace_back("name");
    StartAgain(std::move(columns));
    for (const auto& [number, each] : trials_) AddRow(0, RowOf(each));
  }

  static Json RowOf(const v1::Trial& trial) {
    const Json fields = ToJson(trial);
    Json row;
    for (const char* name : {"trial", "state", "score"}) row[name] = fields.value(name, Json());
    for (const auto& [key, value] : fields["settings"].items())
      row[key] = value.is_structured() ? Json(Dump(value)) : value;
    for (const char* name : {"folds", "steps", "epochs", "fit_seconds", "seconds", "elapsed",
                             "worker", "ledger", "error"}) {
      row[name] = fields.value(name, Json());
    }
    if (trial.epochs() == 0) row["ledger"] = nullptr;
    const Json scores = trial.has_validation() ? Flat(trial.validation()) : Json::object();
    for (const auto& [name, value] : scores.items()) row["val_" + name] = value;
    return row;
  }

  std::map<int64_t, v1::Trial> trials_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<std::unique_ptr<JobLog>> MakeCsvLogs(const ResultsFolder& folder) {
  std::vector<std::unique_ptr<JobLog>> logs;
  logs.push_back(std::make_unique<EpochLog>(folder));
  logs.push_back(std::make_unique<StepLog>(folder.path() / kStepsFile));
  logs.push_back(std::make_unique<DeviceLog>(folder.path() / kDevicesFile));
  logs.push_back(std::make_unique<ScoreLog>(folder.path() / kScoresFile));
  logs.push_back(std::make_unique<TrialLog>(folder.path() / kTrialsFile));
  return logs;
}

}  // namespace muster
