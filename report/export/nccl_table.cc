#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "domain/device_name.h"
#include "domain/params.h"
#include "engine/analysis/readings.h"
#include "report/export/exports.h"

namespace fabricbench {
namespace {

struct NcclType {
  const char* name;
  std::int64_t bytes;
};

// Without white space, so that it stays one column of one line.
std::string one_word(const std::string& text) { return join(words(printable(text)), "_"); }

std::string nccl_half_row(const pb::Point* point) {
  if (point == nullptr) {
    return fmt::format("  {:>7}  {:>6}  {:>6}  {:>6}", "N/A", "N/A", "N/A", "N/A");
  }
  const auto figure = [&](const char* metric) {
    const double value = lookup(point->metrics(), metric).value_or(0);
    // The tool's two decimals would lose a slow link.
    return value >= 10 ? fmt::format("{:.2f}", value) : fmt::format("{:.5f}", value);
  };
  return fmt::format("  {:>7}  {:>6}  {:>6}  {:>6}", figure("time_us"), figure("algbw_gb_per_s"),
                     figure("busbw_gb_per_s"),
                     point->has_wrong() ? std::to_string(point->wrong()) : "N/A");
}

std::string nccl_devices(const pb::Task& task, const NodesByName& nodes) {
  std::string text = "# Using devices\n";
  for (const pb::Rank& rank : task.rank_details()) {
    const pb::Inventory& inventory =
        (*lookup(nodes, rank.node()).value_or(&pb::Node::default_instance())).inventory();
    const auto gpu = std::ranges::find(inventory.gpus(), rank.device(), device_name);
    const bool known = gpu != inventory.gpus().end();
    const auto number =
        rank.device().starts_with("gpu") ? to_count(rank.device().substr(3)) : std::nullopt;
    const std::string model = known ? gpu->model() : inventory.cpu().model();
    text +=
        fmt::format("#  Rank {:>2} Group  0 Pid      0 on {:>10} device {:>2} [{}] {}\n",
                    rank.rank(), one_word(rank.node()), number.value_or(rank.rank()),
                    known && !gpu->pci_address().empty() ? one_word(gpu->pci_address()) : "0x00",
                    model.empty() ? "unknown" : join(words(printable(model)), " "));
  }
  return text;
}

std::string nccl_row(const pb::Task& task, const std::array<const pb::Point*, 2>& placements) {
  const std::map<std::string, NcclType> types = {{"fp64", {"double", 8}},
                                                 {"fp32", {"float", 4}},
                                                 {"fp16", {"half", 2}},
                                                 {"bf16", {"bfloat16", 2}},
                                                 {"int8", {"int8", 1}}};
  const Params& params = (placements[0] != nullptr ? placements[0] : placements[1])->params();
  const std::string dtype = one_word(lookup(params, "dtype").value_or(pb::Value()).text());
  const NcclType type = lookup(types, dtype).value_or(NcclType{dtype.c_str(), 4});
  const std::string& name = task.benchmark();
  const bool in_shares = name == "all_gather" || name == "reduce_scatter" || name == "alltoall";
  const bool has_root = name == "broadcast" || name == "reduce";
  const std::int64_t size = params.at("size_bytes").integer();
  return fmt::format(
      "{:>12}  {:>12}  {:>8}  {:>6}  {:>6}{}{}\n", size,
      size / type.bytes / (in_shares ? std::max(1U, task.ranks()) : 1), type.name,
      name.find("reduce") != std::string::npos || name == "sendrecv" ? "sum" : "none",
      has_root ? lookup(params, "root").value_or(pb::Value()).integer() : -1,
      nccl_half_row(placements[0]), nccl_half_row(placements[1]));
}

std::string nccl_table(const pb::Run& run, const pb::Task& task, const NodesByName& nodes) {
  // Out of place and in place, by all other parameters.
  std::map<std::pair<std::string, std::int64_t>, std::array<const pb::Point*, 2>> rows;
  std::uint64_t wrong = 0;
  double total_gb_per_s = 0;
  for (const pb::Point& point : task.points()) {
    Params rest = point.params();
    for (const char* key : {"in_place", "size_bytes", "requested_size_bytes"}) {
      rest.erase(key);
    }
    rows[{format_params(rest), point.params().at("size_bytes").integer()}].at(
        lookup(point.params(), "in_place").value_or(pb::Value()).flag() ? 1 : 0) = &point;
    wrong += point.wrong();
    total_gb_per_s += lookup(point.metrics(), "busbw_gb_per_s").value_or(0);
  }
  const std::string program = one_word(task.benchmark()) + "_perf";
  std::string text = fmt::format(
      "# fabricbench run {}, task {}: {}, on {}{}. Times are the slowest rank's.\n# Collective "
      "test starting: {}\n",
      run.id(), task.id(), name_of(run.origin()), name_of(task.backend()),
      task.shared_device() ? ", sharing one GPU" : "", program);
  text += fmt::format("# nThread 1 nGpus 1 minBytes {} maxBytes {} validation: 1\n#\n{}#\n",
                      rows.begin()->first.second, rows.rbegin()->first.second,
                      nccl_devices(task, nodes));
  text +=
      "#                                                              out-of-place                 "
      "      in-place\n"
      "#       size         count      type   redop    root     time   algbw   busbw  #wrong     "
      "time   algbw   busbw  #wrong\n"
      "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             "
      "(us)  (GB/s)  (GB/s)\n";
  for (const auto& [key, placements] : rows) {
    text += nccl_row(task, placements);
  }
  // A task that broke off has no footer, as the tool's own output would not.
  if (task.status() == pb::TASK_STATUS_OK || wrong > 0) {
    text += fmt::format(
        "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:.6g}\n#\n# Collective test "
        "concluded: {}\n",
        wrong, wrong == 0 ? "OK" : "FAILED", total_gb_per_s / task.points_size(), program);
  }
  return text + "\n";
}

}  // namespace

std::string run_as_nccl_tests(const pb::Run& run) {
  const NodesByName nodes = nodes_by_name(run.manifest());
  const auto is_collective = [](const pb::Point& point) {
    return point.metrics().count("busbw_gb_per_s") > 0 && point.params().count("size_bytes") > 0;
  };
  std::string text;
  for (const pb::Task& task : run.tasks()) {
    text += !task.points().empty() && std::ranges::all_of(task.points(), is_collective)
                ? nccl_table(run, task, nodes)
                : "";
  }
  if (text.empty()) {
    fail(ErrorKind::bad_input, "run {} has no result of a collective, such as all_reduce",
         run.id());
  }
  return text;
}

}  // namespace fabricbench
