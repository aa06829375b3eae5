#pragma once

#include <string_view>
#include <vector>

/// Calls X(name) for each instruction set that this build has code for, slowest first.
/// cmake/InstructionSets.cmake holds their compiler flags.
#if defined(__x86_64__)
#define FOVEAL_FOR_EACH_ISA(X) X(baseline) X(avx2) X(avx512) X(avx512vnni)
#elif defined(__aarch64__)
#define FOVEAL_FOR_EACH_ISA(X) X(neon)
#else
#define FOVEAL_FOR_EACH_ISA(X) X(baseline)
#endif

namespace foveal {

/// Numbered in the order of FOVEAL_FOR_EACH_ISA, so it can index a table made with that macro.
enum class Isa {
#define FOVEAL_ENUMERATOR(name) name,
  FOVEAL_FOR_EACH_ISA(FOVEAL_ENUMERATOR)
#undef FOVEAL_ENUMERATOR
};

std::string_view name_of(Isa isa);

/// The instruction sets that this processor runs, slowest first.
std::vector<Isa> supported_isas();

/// The one that the environment variable FOVEAL_ISA names, or else the fastest.
Isa default_isa();

}  // namespace foveal
