#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "checkpoint/preprocessing.h"

namespace foveal::test {

/// A pipeline as tests/oracle/make_image.py describes it: the library's name and its settings.
inline Preprocessing read_pipeline(const nlohmann::json& pipeline) {
  const nlohmann::json& config = pipeline.at("config");
  if (pipeline.at("library") == "timm") return read_timm_preprocessing(config);
  return read_transformers_preprocessing(config, pipeline.value("model_type", ""));
}

inline std::vector<float> room_for(const Preprocessing& preprocessing) {
  return std::vector<float>(preprocessing.mean.size() * preprocessing.size.height * preprocessing.size.width);
}

}  // namespace foveal::test
