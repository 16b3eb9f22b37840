#include "coordinator/series/times/infer_time_unit.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/series/time_units.h"

namespace muster {
namespace {

bool AreDates(std::span<const Stamps> series, std::string_view form) {
  // A plain counter can look like one of the rarer forms for a while, so those need a later year.
  const bool one_year = std::ranges::all_of(series, [&](const Stamps& stamps) {
    const double after_year = std::pow(10, form.size() - 4);
    return std::ranges::all_of(stamps, [&](const Stamp& stamp) {
      return std::floor(stamp.time / after_year) == std::floor(stamps[0].time / after_year);
    });
  });
  double earliest = one_year ? 1970 : 1880;
  if (form == "yyyymmdd" || form == "yyyymm") earliest = 1700;
  return std::ranges::all_of(series, [&](const Stamps& stamps) {
    return std::ranges::all_of(stamps, [&](const Stamp& stamp) {
      const double year = InSeconds(stamp.time, form) / kMeanYear + 1970;
      return year > earliest && year < 2200;
    });
  });
}

}  // namespace

std::string InferTimeUnit(std::span<const Stamps> series, const std::string& trained,
                          bool all_forms) {
  if (std::ranges::count(kDigitForms, trained) > 0 && AreDates(series, trained)) return trained;
  for (const std::string_view form :
       std::span(kDigitForms).first(all_forms ? kDigitForms.size() : 2)) {
    if (AreDates(series, form)) return std::string(form);
  }
  std::vector<double> times;
  ForSampledStamps(series,
                   [&](const Stamps& stamps, size_t i) { times.push_back(stamps[i].time); });
  double usual = Median(times);
  for (const std::string_view unit : kUnixUnits) {
    if (usual >= 1e8 && usual < 1e11) return std::string(unit);
    usual /= 1000;
  }
  return "none";
}

}  // namespace muster
