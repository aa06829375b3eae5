#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "foveal/preprocessing.h"

namespace foveal {

/// Reads preprocessor_config.json, or the `image_processor` object of processor_config.json. `model_type`,
/// from config.json, picks the processor if the file names none. Throws for what Foveal cannot reproduce; the
/// caller adds the file's name.
Preprocessing read_transformers_preprocessing(const nlohmann::json& processor_config,
                                              std::string_view model_type);

/// Reads the `pretrained_cfg` object of a timm config.json, as timm.data.resolve_data_config does.
Preprocessing read_timm_preprocessing(const nlohmann::json& pretrained_cfg);

/// The same pipeline with a result of another size. The crop keeps the same fraction of the picture.
Preprocessing with_size(Preprocessing preprocessing, Size size);

/// The same size, filter and statistics, with another way to fit pictures. A pipeline that already crops
/// keeps its margin under `crop`.
Preprocessing with_fit(Preprocessing preprocessing, FitMode mode);

/// Such as "bicubic".
std::string_view name_of(Filter filter);

/// One line, such as "short edge to 256 (bicubic), centre crop 224x224, mean 0.5, deviation 0.5".
std::string describe(const Preprocessing& preprocessing);

}  // namespace foveal
