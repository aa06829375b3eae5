#include "backends/cuda/library.h"

#include <dlfcn.h>

#include <utility>

#include "core/check.h"

namespace foveal::cuda {

Library::Library(std::string title, const std::string& file)
    : title_(std::move(title)), handle_(dlopen(file.c_str(), RTLD_LAZY)) {
  if (handle_ != nullptr) return;
  const std::string cause = dlerror();
  handle_ = dlopen((FOVEAL_CUDA_LIBRARY_DIR "/" + file).c_str(), RTLD_LAZY);
  check(handle_ != nullptr,
        "running on a GPU needs {} ({}); install it, or add its folder to LD_LIBRARY_PATH", title_, cause);
}

void* Library::find(const char* function) const {
  void* address = dlsym(handle_, function);
  check(address != nullptr, "the installed {} is too old: it has no {}", title_, function);
  return address;
}

}  // namespace foveal::cuda
