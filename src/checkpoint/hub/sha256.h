#pragma once

#include <filesystem>
#include <string>

namespace foveal::hub {

/// In lower-case hexadecimal.
std::string sha256_of(const std::filesystem::path& file);

}  // namespace foveal::hub
