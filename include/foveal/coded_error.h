#pragma once

#include <string>
#include <system_error>

#include "foveal/error.h"

namespace foveal {

/// An Error whose cause a program can test without reading the message.
///
/// The code is the system's own if the system refused. Otherwise it is:
///
/// - no_such_file_or_directory or not_a_directory, for a model that cannot be found;
/// - permission_denied, for a gated model;
/// - connection_aborted, for a download that failed;
/// - file_exists, for an output that is in the way;
/// - not_enough_memory;
/// - result_out_of_range, for training that diverged.
class CodedError : public Error {
 public:
  CodedError(std::errc code, const std::string& message) : Error(message), code_(code) {}

  std::errc code() const { return code_; }

 private:
  std::errc code_;
};

/// The code of a CodedError, if it has one.
inline std::errc code_of(const Error& error, std::errc otherwise = {}) {
  const auto* coded = dynamic_cast<const CodedError*>(&error);
  return coded != nullptr && coded->code() != std::errc{} ? coded->code() : otherwise;
}

}  // namespace foveal
