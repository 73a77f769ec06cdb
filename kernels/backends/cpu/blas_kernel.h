// Gives OpenBLAS the best GEMM kernel that the CPU can run.
//
// OpenBLAS chooses by the CPU's model number, and takes a model that is newer than itself for a
// very old one: 0.3.21 uses SSE3 on an Emerald Rapids Xeon, at a fifth of the speed. We choose by
// the CPU's features instead.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace fabricbench {

// The vector instructions that a kernel is written for. Within one architecture, each includes
// those before it.
enum class VectorSet : std::uint8_t { baseline, sse42, avx, avx2, avx512, armv82, sve };

// The widest that both the CPU and the operating system support.
VectorSet cpu_vector_set();

struct BlasLibrary {
  // The name of the kernel in use.
  std::function<std::string()> kernel;
  // Asks for a kernel by name. The library may lack it, or be unable to change.
  std::function<void(const std::string&)> load;
};

// The OpenBLAS of this process. Its `load` changes the environment for a moment, so call that
// before any thread starts.
BlasLibrary linked_openblas();

// Changes the kernel if it is older than the CPU, or needs more than the CPU has. One that the
// operator has asked for, as OPENBLAS_CORETYPE, is left alone. Returns a note for the run if the
// kernel that is then in use does not fit the CPU.
std::optional<std::string> fit_blas_kernel(const BlasLibrary& library, VectorSet cpu,
                                           const std::optional<std::string>& operators_choice);

// The same for this process, this CPU and this environment.
std::optional<std::string> fit_linked_blas_kernel();

}  // namespace fabricbench
