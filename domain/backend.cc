#include "domain/backend.h"

#include <algorithm>
#include <array>

namespace fabricbench {
namespace {

constexpr BackendTraits kUnknownBackend;
constexpr std::array kBackends = {
    BackendTraits{
        .backend = pb::BACKEND_CPU, .processor = Processor::host, .transport = Transport::mpi},
    BackendTraits{
        .backend = pb::BACKEND_CUDA, .processor = Processor::gpu, .transport = Transport::nccl},
};
static_assert(kBackends.size() + 1 == pb::Backend_ARRAYSIZE,
              "every backend in value.proto needs its traits here");

}  // namespace

const BackendTraits& traits_of(pb::Backend backend) {
  const auto* found = std::ranges::find(kBackends, backend, &BackendTraits::backend);
  return found == kBackends.end() ? kUnknownBackend : *found;
}

TransportTraits traits_of(Transport transport) {
  switch (transport) {
    case Transport::mpi:
      return {.needs_pmix = true};
    case Transport::nccl:
      return {.uses_nvlink = true, .uses_rdma = true};
    case Transport::none:
      break;
  }
  return {};
}

std::span<const BackendTraits> all_backends() { return kBackends; }

const std::string& default_on(pb::Backend backend, const pb::ParamSpec& param) {
  return runs_on_gpus(backend) ? param.cuda_default() : param.cpu_default();
}

}  // namespace fabricbench
