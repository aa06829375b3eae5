#include "runtime/host_backend.h"

#include <cstring>

#include "core/memory.h"

namespace foveal {
namespace {

class HostQueue final : public Queue {
 public:
  void upload(std::byte* to, const void* host, std::size_t bytes) override { std::memcpy(to, host, bytes); }
  void download(void* host, const std::byte* from, std::size_t bytes) override {
    std::memcpy(host, from, bytes);
  }
  void wait() override {}
};

}  // namespace

Buffer HostBackend::allocate(std::size_t bytes) const { return allocate_host(bytes); }

std::unique_ptr<Queue> HostBackend::make_queue() const { return std::make_unique<HostQueue>(); }

}  // namespace foveal
