#pragma once

#include <span>
#include <string>

#include "coordinator/series/times/time_rules.h"

namespace muster {

// Guesses the unit of a time column that holds numbers. It prefers a form of digits that makes a
// date of every time, with the `trained` model's form first. Next comes the Unix unit that puts a
// usual time between 1973 and 5138, and last "none". The stamps need not be sorted. Without
// `all_forms`, the only forms of digits are yyyymmdd and yyyymm.
std::string InferTimeUnit(std::span<const Stamps> series, const std::string& trained = "",
                          bool all_forms = true);

}  // namespace muster
