#pragma once

#include <string>

/// A function of a library, with the type that its header declares.
#define FOVEAL_FUNCTION(library, function) reinterpret_cast<decltype(&(function))>((library).find(#function))

namespace foveal::cuda {

/// A shared library that is opened only when it is needed, and then stays. Linking NVIDIA's would slow down
/// every start of the program, and stop it on machines without them.
class Library {
 public:
  /// Looks where the system does, then in the toolkit that Foveal was built with.
  Library(std::string title, const std::string& file);

  void* find(const char* function) const;

 private:
  std::string title_;
  void* handle_;
};

}  // namespace foveal::cuda
