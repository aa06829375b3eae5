#include "backends/select.h"

#include <map>
#include <tuple>

#include "backends/cpu/backend.h"
#include "core/check.h"
#include "core/guarded.h"
#include "core/isa.h"

#ifdef FOVEAL_CUDA
#include "backends/cuda/self_check.h"
#endif

namespace foveal {
namespace {

std::shared_ptr<Backend> make_backend(const Options& options, Isa isa,
                                      const std::shared_ptr<ThreadPool>& pool) {
  if (options.device == Device::cpu) return cpu::make_backend(isa, options.precision, pool);
#ifdef FOVEAL_CUDA
  // Its transfers get threads of their own, since the shared ones decode the next batch meanwhile.
  return cuda::make_checked_backend(options.precision, std::make_shared<ThreadPool>(pool->size()),
                                    cpu::make_backend(isa, 32, pool));
#else
  fail("this build of Foveal has no CUDA back end; docs/cuda.md says how to build one");
#endif
}

}  // namespace

std::shared_ptr<ConstantStore> select_backend(const Options& options) {
  check(options.precision == 8 || options.precision == 16 || options.precision == 32,
        "precision must be 32, 16 or 8, got {}", options.precision);
  check(options.precision != 8 || options.device == Device::cpu,
        "precision 8 runs only on the CPU; use 16 on a GPU");
  const std::shared_ptr<ThreadPool> pool = ThreadPool::shared(options.threads);
  const Isa isa = default_isa();

  static Guarded<std::map<std::tuple<Device, Isa, int, int>, std::weak_ptr<ConstantStore>>> all;
  const auto stores = all.lock();
  auto& known = (*stores)[{options.device, isa, options.precision, pool->size()}];
  std::shared_ptr<ConstantStore> store = known.lock();
  if (!store) known = store = std::make_shared<ConstantStore>(make_backend(options, isa, pool));
  return store;
}

}  // namespace foveal
