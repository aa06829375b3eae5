#pragma once

#include <memory>
#include <string>

#include "checkpoint/hub/names.h"
#include "checkpoint/repository.h"

namespace foveal::hub {

/// The model's files at the commit that its revision names now, or, when the Hub cannot say, named last.
std::unique_ptr<Repository> open_model(std::string name, const ModelName& model, DownloadProgress progress,
                                       bool refresh);

}  // namespace foveal::hub
