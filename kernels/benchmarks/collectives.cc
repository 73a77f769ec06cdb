#include <algorithm>

#include "common/error.h"
#include "common/units.h"
#include "kernels/benchmarks/collective_layout.h"
#include "kernels/harness/benchmark.h"
#include "kernels/harness/sampler.h"

namespace fabricbench {
namespace {

// Each is a little under the usual size of 256M or 4M, which may be rounded down.
constexpr size_t kGpuLinkFillingBytes = 250 * kMiB;
constexpr size_t kHostLinkFillingBytes = 3 * kMiB;

bool has_in_place_form(Collective collective) {
  return collective != Collective::alltoall && collective != Collective::sendrecv;
}

bool has_root(Collective collective) {
  return collective == Collective::broadcast || collective == Collective::reduce;
}

// Whether the library is known to keep its links busy with this call. sendrecv uses few of them, a
// tree sends more than busbw counts, and OpenMPI left to itself does so too for most collectives.
bool should_fill_links(const pb::TaskSpec& task, Collective collective, size_t size_bytes) {
  const std::string& algorithm = task.controls().algorithm();
  if (collective == Collective::sendrecv || algorithm == "tree") {
    return false;
  }
  if (task.backend() == pb::BACKEND_CUDA) {
    return size_bytes >= kGpuLinkFillingBytes;
  }
  return size_bytes >= kHostLinkFillingBytes &&
         (algorithm == "ring" || collective == Collective::all_reduce ||
          collective == Collective::alltoall);
}

Measurement measure_collective(Context& context, const CollectiveShape& shape,
                               const CollectiveLayout& layout, bool in_place) {
  context.require_device_memory(layout.size_bytes * (in_place ? 1 : 2));
  Device& device = context.device(0);
  Communicator& group = *context.communicator();
  const Buffer first =
      device.allocate(in_place ? layout.size_bytes : layout.send_bytes, Memory::device);
  const Buffer second = device.allocate(in_place ? 0 : layout.receive_bytes, Memory::device);
  const CollectiveCall call{
      .collective = shape.collective,
      .dtype = shape.dtype,
      .count = layout.count,
      .send = first.bytes().subspan(in_place ? layout.send_offset : 0, layout.send_bytes),
      .receive = in_place ? first.bytes().subspan(layout.receive_offset, layout.receive_bytes)
                          : second.bytes(),
      .root = shape.root};
  device.fill(call.send, layout.input);

  const auto poison = [&] {
    if (layout.expected) {
      device.fill(call.receive, layout.expected->inverse());
    }
    if (in_place) {
      device.fill(call.send, layout.input);
    }
  };
  const auto check = [&] {
    // Repeated in place, a call works on its own output; so one more starts from fresh input.
    if (in_place) {
      poison();
      group.run(call);
    }
    return layout.expected ? device.compare(call.receive, *layout.expected, Scan::read_only)
                           : Mismatches{};
  };
  return measure(context, {.device = &device,
                           .poison = poison,
                           .run = [&] { group.run(call); },
                           .check = check,
                           .check_every_sample = true});
}

void run_collective(Collective collective, Context& context, const Params& params) {
  const auto root = lookup(params, "root");
  const CollectiveShape shape{
      .collective = collective,
      .dtype = parse_dtype(params.at("dtype").text()),
      .requested_bytes = static_cast<size_t>(params.at("size_bytes").integer()),
      .rank = context.communicator()->rank(),
      .ranks = context.communicator()->size(),
      .root = root ? static_cast<std::uint32_t>(root->integer()) : 0,
      .seed = context.seed()};
  const bool in_place = params.at("in_place").flag();
  if (in_place && !has_in_place_form(collective)) {
    fail(ErrorKind::unsupported,
         "this collective has no in-place form whose output can be checked");
  }
  if (shape.root >= shape.ranks) {
    fail(ErrorKind::unsupported, "there is no rank {} among {}", shape.root, shape.ranks);
  }
  const CollectiveLayout layout = lay_out(shape);
  if (layout.count == 0) {
    context.report_empty(fmt::format("it rounds down to no data on {} ranks", shape.ranks));
    return;
  }

  pb::Point point = to_point(context, measure_collective(context, shape, layout, in_place));
  (*point.mutable_params())["size_bytes"] = integer_value(layout.size_bytes);
  // A case whose size the planner has grown brings the requested one with it.
  if (layout.size_bytes != shape.requested_bytes && !params.contains("requested_size_bytes")) {
    (*point.mutable_params())["requested_size_bytes"] = integer_value(shape.requested_bytes);
  }
  const double algbw = gb_per_s(static_cast<double>(layout.size_bytes), median_time_us(point));
  auto& metrics = *point.mutable_metrics();
  metrics["algbw_gb_per_s"] = algbw;
  metrics["busbw_gb_per_s"] = algbw * bus_factor(collective, shape.ranks);
  const auto& ranks = context.task().ranks();
  const auto remote = std::count_if(ranks.begin(), ranks.end(), [&](const pb::Rank& rank) {
    return rank.node() != ranks[0].node();
  });
  if (collective == Collective::alltoall && remote > 0) {
    metrics["offnode_gb_per_s"] = algbw * static_cast<double>(remote) / shape.ranks;
  }
  if (should_fill_links(context.task(), collective, layout.size_bytes)) {
    for (const char* metric : {"busbw_gb_per_s", "offnode_gb_per_s"}) {
      if (metrics.contains(metric)) {
        (*point.mutable_bounded_by())[metric] = "links";
      }
    }
  }
  // Latency rules a small size.
  if (layout.size_bytes < 64 * kMiB) {
    point.set_peer_group("");
  }
  context.report(std::move(point));
}

}  // namespace

Benchmark collective_benchmark(Collective collective) {
  const std::map<Collective, std::pair<std::string, std::string>> names = {
      {Collective::all_reduce, {"all_reduce", "Every rank gets the sum of all ranks' data"}},
      {Collective::all_gather, {"all_gather", "Every rank gets every rank's share"}},
      {Collective::reduce_scatter, {"reduce_scatter", "Every rank gets its share of the sum"}},
      {Collective::broadcast, {"broadcast", "Every rank gets the root's data"}},
      {Collective::reduce, {"reduce", "The root gets the sum of all ranks' data"}},
      {Collective::alltoall, {"alltoall", "Every rank sends a share to every rank"}},
      {Collective::sendrecv, {"sendrecv", "Every rank sends to the next in a ring"}}};
  BenchmarkDeclaration declaration{
      .name = names.at(collective).first,
      .description = names.at(collective).second,
      .scope = pb::SCOPE_COLLECTIVE,
      .params = {{.name = "dtype",
                  .type = pb::PARAM_TYPE_CHOICE,
                  .description = "element type; OpenMPI cannot sum fp16 or bf16",
                  .cpu_default = "fp32",
                  .cuda_default = "fp32",
                  .choices = {"fp64", "fp32", "fp16", "bf16", "int8"}},
                 {.name = "in_place",
                  .type = pb::PARAM_TYPE_FLAG,
                  .description = "send from and receive into one buffer",
                  .cpu_default = "false",
                  .cuda_default = "false"},
                 {.name = "size",
                  .type = pb::PARAM_TYPE_SIZE,
                  .description = "the larger of one rank's send and receive buffers",
                  .cpu_default = "1K..4M:8",
                  .cuda_default = "1K..1G:4",
                  .minimum = 1},
                 {.name = "size_ranks",
                  .type = pb::PARAM_TYPE_INTEGER,
                  .description = "with more ranks than this, the size grows in proportion",
                  .minimum = 1,
                  .maximum = 1 << 20}},
      .metrics = {{.name = "time_us",
                   .description = "median time of one call on the slowest rank",
                   .higher_is_better = false},
                  {.name = "algbw_gb_per_s", .description = "size over time"},
                  {.name = "busbw_gb_per_s",
                   .description = "algbw times nccl-tests' factor",
                   .peer_tolerance = 0.10},
                  {.name = "mean_rank_time_us",
                   .description = "the mean over ranks, which is what nccl-tests prints",
                   .higher_is_better = false,
                   .headline = false}},
      .scaling_metric = "busbw_gb_per_s"};
  // Those that both NCCL and OpenMPI let us choose.
  if (collective == Collective::all_reduce) {
    declaration.algorithms = {"ring", "tree"};
  } else if (collective == Collective::all_gather || collective == Collective::reduce_scatter) {
    declaration.algorithms = {"ring"};
  }
  if (has_root(collective)) {
    declaration.params.push_back({.name = "root",
                                  .type = pb::PARAM_TYPE_INTEGER,
                                  .description = "the root's rank; by default 0",
                                  .maximum = 1 << 20});
  }
  if (collective == Collective::alltoall) {
    // With several ranks on a node, more of each rank's data leaves it as nodes are added, so
    // alltoall's busbw falls even on a perfect fabric.
    declaration.metrics.push_back({.name = "offnode_gb_per_s",
                                   .description = "the part of algbw that leaves a rank's node",
                                   .headline = false});
    declaration.scaling_metric = "offnode_gb_per_s";
  }
  return {.spec = declare(declaration),
          .run_case = [collective](Context& context, const Params& params) {
            run_collective(collective, context, params);
          }};
}

}  // namespace fabricbench
