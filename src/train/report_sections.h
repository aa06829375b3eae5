#pragma once

#include <span>
#include <string>

#include "train/report.h"

// Each gives a part of the report as HTML, or nothing if it has nothing to show.

namespace foveal::html {

std::string curves_section(std::span<const HistoryPoint> history, bool multi_label);

std::string confusion_section(std::span<const std::string> classes, const Metrics& metrics);

}  // namespace foveal::html
