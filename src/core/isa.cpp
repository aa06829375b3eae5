#include "core/isa.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdlib>

#include "core/check.h"

namespace foveal {
namespace {

#define FOVEAL_NAME(name) std::string_view(#name),
constexpr std::array kNames{FOVEAL_FOR_EACH_ISA(FOVEAL_NAME)};
#undef FOVEAL_NAME

/// Whether the processor has what this set adds to the one before it.
bool has_additions([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  switch (isa) {
    case Isa::baseline: return __builtin_cpu_supports("ssse3");
    case Isa::avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    case Isa::avx512:
      return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
             __builtin_cpu_supports("avx512cd");
    case Isa::avx512vnni: return __builtin_cpu_supports("avx512vnni");
  }
#endif
  return true;
}

}  // namespace

std::string_view name_of(Isa isa) { return kNames.at(static_cast<std::size_t>(isa)); }

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  for (std::size_t i = 0; i < kNames.size() && has_additions(static_cast<Isa>(i)); ++i) {
    isas.push_back(static_cast<Isa>(i));
  }
  return isas;
}

Isa default_isa() {
  const std::vector<Isa> isas = supported_isas();
  check(!isas.empty(), "this processor lacks SSSE3; in a virtual machine, choose a newer CPU type");
  const char* wanted = std::getenv("FOVEAL_ISA");
  if (wanted == nullptr || *wanted == '\0') return isas.back();
  for (const Isa isa : isas) {
    if (name_of(isa) == wanted) return isa;
  }
  fail("FOVEAL_ISA is '{}', but this processor runs only {}", wanted,
       fmt::join(kNames.begin(), kNames.begin() + std::ssize(isas), ", "));
}

}  // namespace foveal
