#include "kernels/backends/cpu/blas_kernel.h"

#include <set>

#include "common/files.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

// A library with the given kernels. Asked for another, it takes its oldest, as OpenBLAS does on
// Arm.
struct FakeBlas {
  std::string kernel;
  std::set<std::string> offered = {"Prescott", "Nehalem", "Sandybridge", "Haswell", "SkylakeX"};
  std::string oldest = "Prescott";

  std::string fit(VectorSet cpu, const std::optional<std::string>& operators_choice = {}) {
    const BlasLibrary library{
        .kernel = [this] { return kernel; },
        .load =
            [this](const std::string& name) { kernel = offered.contains(name) ? name : oldest; }};
    return fit_blas_kernel(library, cpu, operators_choice).value_or("");
  }
};

TEST(BlasKernel, FollowsTheFeaturesOfTheCpu) {
  for (const auto& [detected, cpu, wanted] :
       {std::tuple("Prescott", VectorSet::avx512, "SkylakeX"),
        {"Zen", VectorSet::avx512, "SkylakeX"},
        {"Barcelona", VectorSet::avx2, "Haswell"},
        {"Core2", VectorSet::sse42, "Nehalem"},
        // A hypervisor may hide what the model usually has.
        {"Zen", VectorSet::avx, "Sandybridge"},
        {"Zen", VectorSet::avx2, "Zen"},
        {"Cooperlake", VectorSet::avx512, "Cooperlake"},
        {"OneOfNextYear", VectorSet::avx512, "OneOfNextYear"}}) {
    FakeBlas blas{.kernel = detected};
    EXPECT_EQ(blas.fit(cpu), "") << detected;
    EXPECT_EQ(blas.kernel, wanted);
  }
  FakeBlas grace{.kernel = "armv8", .offered = {"neoversen1", "neoversev1"}, .oldest = "armv8"};
  EXPECT_EQ(grace.fit(VectorSet::sve), "");
  EXPECT_EQ(grace.kernel, "neoversev1");
}

TEST(BlasKernel, ALibraryThatLacksTheBestGetsItsNextBestAndANote) {
  FakeBlas arm{.kernel = "armv8", .offered = {"neoversen1"}, .oldest = "armv8"};
  EXPECT_THAT(arm.fit(VectorSet::sve),
              HasSubstr("neoversen1 kernel is older than the CPU, which has SVE"));
  FakeBlas built_for_one{.kernel = "HASWELL", .offered = {}, .oldest = "HASWELL"};
  EXPECT_THAT(built_for_one.fit(VectorSet::avx512), HasSubstr("install a newer OpenBLAS"));
}

TEST(BlasKernel, TheOperatorsChoiceStaysAndIsNoted) {
  FakeBlas blas{.kernel = "Haswell"};
  EXPECT_THAT(blas.fit(VectorSet::avx512, "haswell"),
              AllOf(HasSubstr("older than the CPU"), HasSubstr("OPENBLAS_CORETYPE=haswell")));
  EXPECT_THAT(blas.fit(VectorSet::avx, "haswell"), HasSubstr("needs AVX2, which the CPU lacks"));
  EXPECT_EQ(blas.fit(VectorSet::avx2, "haswell"), "");
  EXPECT_EQ(blas.kernel, "Haswell");
}

TEST(BlasKernel, TheRealLibraryIsMovedOffAnOldKernel) {
  const BlasLibrary library = linked_openblas();
  if (cpu_vector_set() < VectorSet::avx2 || cpu_vector_set() > VectorSet::avx512 ||
      environment_variable("OPENBLAS_CORETYPE")) {
    GTEST_SKIP() << "it needs an x86 CPU with AVX2, and no OPENBLAS_CORETYPE";
  }
  library.load("Prescott");
  if (library.kernel() != "Prescott") {
    GTEST_SKIP() << "this OpenBLAS was built for one CPU";
  }
  EXPECT_EQ(fit_linked_blas_kernel(), std::nullopt);
  EXPECT_EQ(library.kernel(), cpu_vector_set() == VectorSet::avx512 ? "SkylakeX" : "Haswell");
  EXPECT_EQ(environment_variable("OPENBLAS_CORETYPE"), std::nullopt);
}

}  // namespace
}  // namespace fabricbench
