#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/series/series_set.h"
#include "muster/v1/data.pb.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Gives a deepar that has no distribution the one that suits its training points. A Student's t
// collapses onto zero where many values are zero, so such series are taken as counts.
void ChooseHead(std::span<const SeriesPart> train, v1::ModelSpec& model, v1::SeriesSchema& schema,
                std::vector<std::string>& notices);

}  // namespace muster
