#include "domain/collectives.h"

#include <algorithm>
#include <array>

namespace fabricbench {
namespace {

// In the order of the enum.
constexpr auto kCollectiveTraits = std::to_array<CollectiveTraits>({
    {.name = "all_reduce", .has_operation = true, .ring_passes = 2},
    {.name = "all_gather", .in_shares = true, .ring_passes = 1},
    {.name = "reduce_scatter", .has_operation = true, .in_shares = true, .ring_passes = 1},
    {.name = "broadcast", .has_root = true},
    {.name = "reduce", .has_operation = true, .has_root = true},
    {.name = "alltoall", .in_shares = true, .ring_passes = 1},
    // It reduces nothing, but nccl-tests prints "sum" for it.
    {.name = "sendrecv", .has_operation = true},
    {.name = "gather", .has_root = true, .in_shares = true, .ring_passes = 1},
    {.name = "scatter", .has_root = true, .in_shares = true, .ring_passes = 1},
});
constexpr auto kOwnCollectiveCount = static_cast<std::ptrdiff_t>(Collective::sendrecv) + 1;

struct NcclTestsType {
  std::string_view name;
  // One of ours that is as wide.
  Dtype as_wide_as;
  // That is the very same type.
  bool is_ours = false;
};

constexpr auto kNcclTestsTypes = std::to_array<NcclTestsType>({
    {.name = "double", .as_wide_as = Dtype::fp64, .is_ours = true},
    {.name = "float", .as_wide_as = Dtype::fp32, .is_ours = true},
    {.name = "half", .as_wide_as = Dtype::fp16, .is_ours = true},
    {.name = "bfloat16", .as_wide_as = Dtype::bf16, .is_ours = true},
    {.name = "int8", .as_wide_as = Dtype::int8, .is_ours = true},
    {.name = "int32", .as_wide_as = Dtype::int32, .is_ours = true},
    {.name = "char", .as_wide_as = Dtype::int8},
    {.name = "uint8", .as_wide_as = Dtype::int8},
    {.name = "f8e4m3", .as_wide_as = Dtype::fp8},
    {.name = "f8e5m2", .as_wide_as = Dtype::fp8},
    {.name = "fp8_e4m3", .as_wide_as = Dtype::fp8},
    {.name = "fp8_e5m2", .as_wide_as = Dtype::fp8},
    {.name = "int", .as_wide_as = Dtype::int32},
    {.name = "uint32", .as_wide_as = Dtype::int32},
    {.name = "int64", .as_wide_as = Dtype::fp64},
    {.name = "uint64", .as_wide_as = Dtype::fp64},
});

}  // namespace

const CollectiveTraits& traits_of(Collective collective) {
  return kCollectiveTraits.at(static_cast<size_t>(collective));
}

std::optional<Collective> find_collective(std::string_view benchmark) {
  const CollectiveTraits* found = find_nccl_tests_collective(benchmark);
  if (found == nullptr || found - kCollectiveTraits.data() >= kOwnCollectiveCount) {
    return std::nullopt;
  }
  return static_cast<Collective>(found - kCollectiveTraits.data());
}

std::span<const CollectiveTraits> nccl_tests_collectives() { return kCollectiveTraits; }

const CollectiveTraits* find_nccl_tests_collective(std::string_view benchmark) {
  const auto* found = std::ranges::find_if(
      kCollectiveTraits, [&](const CollectiveTraits& traits) { return traits.name == benchmark; });
  return found == kCollectiveTraits.end() ? nullptr : found;
}

double bus_factor(const CollectiveTraits& collective, double ranks) {
  return collective.ring_passes == 0 ? 1 : collective.ring_passes * (ranks - 1) / ranks;
}

std::string to_nccl_tests_type(const std::string& dtype) {
  for (const NcclTestsType& type : kNcclTestsTypes) {
    if (type.is_ours && dtype_name(type.as_wide_as) == dtype) {
      return std::string(type.name);
    }
  }
  return dtype;
}

std::string from_nccl_tests_type(const std::string& type) {
  const auto* found = std::ranges::find(kNcclTestsTypes, type, &NcclTestsType::name);
  return found != kNcclTestsTypes.end() && found->is_ours ? dtype_name(found->as_wide_as) : type;
}

std::optional<unsigned> nccl_tests_type_bytes(const std::string& type) {
  const auto* found = std::ranges::find(kNcclTestsTypes, type, &NcclTestsType::name);
  if (found == kNcclTestsTypes.end()) {
    return std::nullopt;
  }
  return element_bytes(found->as_wide_as);
}

}  // namespace fabricbench
