#pragma once

#include "runtime/backend.h"

namespace foveal {

/// What the back ends that compute on the host, as they are called, have in common.
class HostBackend : public Backend {
 public:
  using Backend::Backend;

  bool uses_host_memory() const final { return true; }
  Buffer allocate(std::size_t bytes) const final;
  std::unique_ptr<Queue> make_queue() const final;
};

}  // namespace foveal
