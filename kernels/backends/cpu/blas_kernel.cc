#include "kernels/backends/cpu/blas_kernel.h"

#include <cblas.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/files.h"
#include "common/text.h"

namespace fabricbench {
namespace {

constexpr const char* kCoreTypeVariable = "OPENBLAS_CORETYPE";

struct KernelFamily {
  VectorSet needs;
  const char* instructions;
  // What OpenBLAS calls the kernels. We ask for the first, which every CPU with these instructions
  // can run. The others are no slower on the CPUs that OpenBLAS picks them for.
  const char* kernels;
  // The family to try if the library lacks this one.
  VectorSet fallback;
};

// Kernels that are tuned for one Arm core, or newer than this table, are trusted and so not listed.
constexpr auto kKernelFamilies = std::to_array<KernelFamily>(
    {{VectorSet::avx512, "AVX-512", "SkylakeX Cooperlake SapphireRapids", VectorSet::avx2},
     {VectorSet::avx2, "AVX2", "Haswell Zen Excavator", VectorSet::avx},
     {VectorSet::avx, "AVX", "Sandybridge Bulldozer Piledriver Steamroller", VectorSet::sse42},
     {VectorSet::sse42, "SSE4.2", "Nehalem", VectorSet::baseline},
     {VectorSet::sve, "SVE", "neoversev1 neoversev2 neoversen2", VectorSet::armv82},
     {VectorSet::armv82, "Armv8.2", "neoversen1", VectorSet::baseline},
     {VectorSet::baseline, "no newer vector instructions",
#ifdef __aarch64__
      "armv8 Prescott "
#else
      "Prescott armv8 "
#endif
      "Katmai Coppermine Northwood Banias Atom Core2 Penryn Dunnington Athlon Opteron "
      "Opteron_SSE3 Barcelona Bobcat Nano Generic",
      VectorSet::baseline}});

const KernelFamily& family_for(VectorSet instructions) {
  return *std::ranges::find(kKernelFamilies, instructions, &KernelFamily::needs);
}

std::optional<VectorSet> needs_of(const std::string& kernel) {
  for (const KernelFamily& family : kKernelFamilies) {
    if (std::ranges::count(words(to_lower(family.kernels)), to_lower(kernel)) > 0) {
      return family.needs;
    }
  }
  return std::nullopt;
}

// Ends with the baseline, since a library that lacks a kernel may have put any other in its place.
void load_best_kernel(const BlasLibrary& library, VectorSet cpu) {
  for (const KernelFamily* family = &family_for(cpu);; family = &family_for(family->fallback)) {
    library.load(words(family->kernels).front());
    if (needs_of(library.kernel()) == family->needs || family->needs == VectorSet::baseline) {
      return;
    }
  }
}

// OpenBLAS reads the variable when it is loaded, and again when these two functions are called. A
// library that was built for one CPU has neither.
void load_openblas_kernel(const std::string& name) {
  using Step = void (*)();
  const auto forget = reinterpret_cast<Step>(::dlsym(RTLD_DEFAULT, "gotoblas_dynamic_quit"));
  const auto choose = reinterpret_cast<Step>(::dlsym(RTLD_DEFAULT, "gotoblas_dynamic_init"));
  if (forget == nullptr || choose == nullptr) {
    return;
  }
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread of ours has started yet.
  ::setenv(kCoreTypeVariable, name.c_str(), 1);
  forget();
  choose();
  // A custom benchmark's program must not inherit it: its own OpenBLAS may know better.
  ::unsetenv(kCoreTypeVariable);
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace

VectorSet cpu_vector_set() {
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("bmi2")) {
    return VectorSet::avx512;
  }
  if (has_avx2) {
    return VectorSet::avx2;
  }
  if (__builtin_cpu_supports("avx")) {
    return VectorSet::avx;
  }
  return __builtin_cpu_supports("sse4.2") ? VectorSet::sse42 : VectorSet::baseline;
#elif defined(__aarch64__)
  const auto has = [](unsigned long features) {
    return (::getauxval(AT_HWCAP) & features) == features;
  };
  if (!has(HWCAP_ATOMICS | HWCAP_ASIMDRDM | HWCAP_ASIMDHP | HWCAP_ASIMDDP)) {
    return VectorSet::baseline;
  }
  // The SVE kernels are compiled for Armv8.4, which the last two features stand for.
  return has(HWCAP_SVE | HWCAP_ILRCPC | HWCAP_FLAGM) ? VectorSet::sve : VectorSet::armv82;
#else
  return VectorSet::baseline;
#endif
}

BlasLibrary linked_openblas() {
  return {.kernel = [] { return std::string(openblas_get_corename()); },
          .load = load_openblas_kernel};
}

std::optional<std::string> fit_blas_kernel(const BlasLibrary& library, VectorSet cpu,
                                           const std::optional<std::string>& operators_choice) {
  const bool is_chosen = !operators_choice.value_or("").empty();
  if (!is_chosen && needs_of(library.kernel()).value_or(cpu) != cpu) {
    load_best_kernel(library, cpu);
  }
  const std::string kernel = library.kernel();
  const VectorSet needs = needs_of(kernel).value_or(cpu);
  if (needs == cpu) {
    return std::nullopt;
  }
  const std::string remedy =
      is_chosen ? fmt::format("unset {}={} in the agent's environment", kCoreTypeVariable,
                              printable(operators_choice.value_or("")))
                : "install a newer OpenBLAS that is built for many CPUs (DYNAMIC_ARCH)";
  if (needs > cpu) {
    return fmt::format(
        "OpenBLAS's {} kernel needs {}, which the CPU lacks, so CPU GEMM may crash; {}", kernel,
        family_for(needs).instructions, remedy);
  }
  return fmt::format(
      "OpenBLAS's {} kernel is older than the CPU, which has {}, so CPU GEMM is slower than it "
      "could be; {}",
      kernel, family_for(cpu).instructions, remedy);
}

std::optional<std::string> fit_linked_blas_kernel() {
  return fit_blas_kernel(linked_openblas(), cpu_vector_set(),
                         environment_variable(kCoreTypeVariable));
}

}  // namespace fabricbench
