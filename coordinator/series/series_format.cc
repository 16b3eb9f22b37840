#include "coordinator/series/series_format.h"

#include <algorithm>

#include "core/wire/series.h"

namespace muster {

SeriesFormat SeriesFormat::Of(const v1::DataSpec& data, const v1::Schema& schema) {
  SeriesFormat format;
  for (const auto* list : {&data.past_covariates(), &data.future_covariates(), &data.static_()}) {
    for (const std::string& name : *list) {
      format.attributes.push_back(
          {.column = name, .categorical = std::ranges::count(data.categorical(), name) > 0});
    }
  }
  format.covariates = format.attributes.size() - data.static_().size();
  if (!schema.has_series()) return format;
  for (int f = 0; Attribute& attribute : format.attributes) {
    const v1::Feature& feature = schema.features(f++);
    attribute.type = static_cast<ColumnType>(feature.type());
    attribute.categorical = !feature.categories().empty();
  }
  format.fixed = true;
  format.dated = schema.series().dated();
  format.coarsened = schema.series().coarsened();
  format.local = schema.series().local();
  if (schema.series().has_zoned()) format.zoned = schema.series().zoned();
  format.legacy_v1 = !schema.series().has_local();
  format.time_unit = schema.series().time_unit();
  format.spacing = SpacingOf(data.series(), schema.series());
  return format;
}

}  // namespace muster
