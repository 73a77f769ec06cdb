#include "report/html/report_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include <cmath>
#include <ranges>
#include "common/host_list.h"
#include "common/json/json.h"
#include "common/text.h"
#include "domain/device_name.h"
#include "domain/inventory_terms.h"
#include "domain/params.h"
#include "engine/analysis/readings.h"
#include "engine/roofline/roofline.h"
#include "report/text/pair_grid.h"
#include "report/text/result_tables.h"
#include "report/text/run_report.h"

namespace fabricbench {
namespace {

constexpr size_t kMostSweepLines = 150;
constexpr size_t kMostPeersDrawn = 400;
constexpr size_t kMostPeerCharts = 48;
constexpr size_t kMostMatrices = 32;
constexpr size_t kMostTelemetryParts = 32;
constexpr size_t kMostTelemetrySamples = 600;
// NVML's clock event reasons: hardware slowdown, both thermal ones and the power brake; the power
// cap.
constexpr std::uint64_t kFaultySlowdowns = 0xe8;
constexpr std::uint64_t kPowerCap = 0x4;

// Five digits, which is all that a chart or a tooltip shows.
double rounded(double value) {
  const double scale = value == 0 ? 1 : std::pow(10.0, 4 - std::floor(std::log10(std::abs(value))));
  return std::round(value * scale) / scale;
}

bool misses_a_reference(const pb::Point& point) {
  return point.wrong() > 0 || !std::ranges::all_of(point.judgements(), &pb::Judgement::met);
}

// Those that are "bad" first, and no more than `most`. Returns how many there were.
size_t keep_worst(PageData& entries, size_t most) {
  auto& list = entries.get_ref<PageData::array_t&>();
  const size_t count = list.size();
  std::ranges::stable_partition(list,
                                [](const PageData& entry) { return entry.at("bad").get<bool>(); });
  list.resize(std::min(count, most));
  return count;
}

PageData grid_data(const pb::Run& run) {
  const PairGrid grid = pair_grid(run);
  // Six numbers for each cell.
  std::vector<PageData> cells;
  cells.reserve(6 * grid.cells.size());
  for (const PairCell& cell : grid.cells) {
    cells.insert(cells.end(), {cell.from, cell.to, cell.rail, static_cast<int>(cell.state),
                               rounded(cell.gb_per_s), std::lround(100 * cell.share)});
  }
  PageData data = {{"nodes", grid.nodes}, {"leaves", grid.leaves}, {"rails", grid.rails}};
  data["cells"] = std::move(cells);
  return data;
}

void add_sweep_lines(const pb::Task& task, std::map<std::string, PageData>& lines_by_chart) {
  std::map<std::string, PageData> lines;
  std::string metric;
  for (const pb::Point& point : task.points()) {
    const auto size = point.params().find("size_bytes");
    metric = point.metrics().count("busbw_gb_per_s") > 0 ? "busbw_gb_per_s" : "bandwidth_gb_per_s";
    if (size == point.params().end() || size->second.integer() == 0 ||
        point.metrics().count(metric) == 0 || point.metrics().count("time_us") == 0) {
      continue;
    }
    Params rest = point.params();
    const bool in_place = lookup(rest, "in_place").value_or(pb::Value()).flag();
    for (const char* key : {"size_bytes", "requested_size_bytes", "in_place"}) {
      rest.erase(key);
    }
    const std::string place = point.has_device() ? point.node() + "/" + point.device()
                                                 : compress_host_list(to_vector(task.nodes()));
    PageData& line = lines[trim(
        fmt::format("{} {}{}", place, format_params(rest), in_place ? " in place" : ""))];
    line["bad"] =
        misses_a_reference(point) || (line.is_object() && line.value("bad", PageData()) == true);
    line["metric"] = metric;
    line["points"].push_back({size->second.integer(), rounded(point.metrics().at(metric)),
                              rounded(point.metrics().at("time_us"))});
  }
  for (auto& [label, line] : lines) {
    if (line["points"].size() > 1) {
      line["label"] = label;
      lines_by_chart[task.benchmark()].push_back(std::move(line));
    }
  }
}

PageData sweep_data(const pb::Run& run) {
  std::map<std::string, PageData> lines_by_chart;
  for (const pb::Task& task : run.tasks()) {
    const auto size_at = [&](int i) {
      return lookup(task.points(i).params(), "size_bytes").value_or(pb::Value()).integer();
    };
    if (!task.has_rail() && task.points_size() > 1 &&
        size_at(0) != size_at(task.points_size() - 1)) {
      add_sweep_lines(task, lines_by_chart);
    }
  }
  PageData charts = PageData::array();
  for (auto& [benchmark, lines] : lines_by_chart) {
    const size_t total = keep_worst(lines, kMostSweepLines);
    charts.push_back({{"benchmark", benchmark}, {"total", total}, {"lines", std::move(lines)}});
  }
  return charts;
}

PageData peer_chart(std::vector<const Reading*> readings) {
  const Reading& first = *readings.front();
  PageData chart = {{"benchmark", first.benchmark},
                    {"conditions", first.conditions},
                    {"metric", first.metric->name()},
                    {"total", readings.size()},
                    {"parts", PageData::array()}};
  if (readings.size() > kMostPeersDrawn) {
    std::ranges::stable_sort(readings, {}, &Reading::value);
  }
  const size_t stride = ((readings.size() - 1) / kMostPeersDrawn) + 1;
  size_t bad_parts = 0;
  for (size_t i = 0; i < readings.size(); ++i) {
    bool bad = false;
    for (const pb::Judgement& judgement : readings[i]->point->judgements()) {
      if (judgement.metric() == first.metric->name()) {
        bad |= !judgement.met();
        if (i == 0) {
          chart[name_of(judgement.reference())] = {{"expected", rounded(judgement.expected())},
                                                   {"basis", judgement.basis()}};
        }
      }
    }
    if (i % stride == 0 || (bad && ++bad_parts <= kMostPeersDrawn)) {
      chart["parts"].push_back({i, readings[i]->part.name, rounded(readings[i]->value), bad});
    }
  }
  chart["bad"] =
      std::ranges::any_of(chart["parts"], [](const PageData& part) { return part[3].get<bool>(); });
  return chart;
}

PageData peer_data(const std::vector<Reading>& readings) {
  std::map<std::string, std::vector<const Reading*>> groups;
  for (const Reading& reading : readings) {
    if (reading.point->has_device() && !reading.point->has_peer_device() &&
        !reading.point->judgements().empty()) {
      groups[reading.benchmark + reading.conditions + reading.metric->name() + reading.model]
          .push_back(&reading);
    }
  }
  PageData charts = PageData::array();
  for (auto& [key, group] : groups) {
    charts.push_back(peer_chart(std::move(group)));
  }
  keep_worst(charts, kMostPeerCharts);
  return charts;
}

PageData matrix_data(const pb::Run& run) {
  std::vector<const pb::Task*> tasks;
  for (const pb::Task& task : run.tasks()) {
    if (std::ranges::any_of(task.points(), &pb::Point::has_peer_device)) {
      tasks.push_back(&task);
    }
  }
  std::ranges::stable_partition(tasks, [](const pb::Task* task) {
    return std::ranges::any_of(task->points(), misses_a_reference);
  });
  PageData matrices = PageData::array();
  for (const pb::Task* task : tasks | std::views::take(kMostMatrices)) {
    const pb::BenchmarkSpec& benchmark =
        *find_benchmark(run.manifest().catalog(), task->benchmark());
    std::map<std::uint32_t, PageData> by_case;
    for (const pb::Point& point : task->points()) {
      for (const pb::MetricSpec* metric : main_metrics(benchmark, point) | std::views::take(1)) {
        PageData& matrix = by_case[point.case_index()];
        matrix["node"] = point.node();
        matrix["metric"] = metric->name();
        matrix["conditions"] = format_params(point.params());
        matrix["cells"].push_back({point.device(), point.peer_device(),
                                   rounded(point.metrics().at(metric->name())),
                                   misses_a_reference(point)});
      }
    }
    for (auto& [index, matrix] : by_case) {
      matrices.push_back(std::move(matrix));
    }
  }
  return {{"total", tasks.size()},
          {"shown", std::min(tasks.size(), kMostMatrices)},
          {"matrices", matrices}};
}

PageData telemetry_rows(const std::vector<const pb::TelemetrySample*>& samples) {
  const auto reading_if = [](bool present, double value) {
    return present ? PageData(rounded(value)) : PageData();
  };
  const size_t stride = ((samples.size() - 1) / kMostTelemetrySamples) + 1;
  PageData rows = PageData::array();
  std::uint64_t reasons = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const pb::TelemetrySample& sample = *samples[i];
    // A slowdown between two samples that are kept still shows.
    reasons |= sample.clock_reasons();
    if (i % stride == 0) {
      rows.push_back({static_cast<double>(sample.unix_ms() - samples.front()->unix_ms()) / 1e3,
                      reading_if(sample.has_sm_clock_mhz(), sample.sm_clock_mhz()),
                      reading_if(sample.has_power_w(), sample.power_w()),
                      reading_if(sample.has_temperature_c(), sample.temperature_c()),
                      (reasons & kFaultySlowdowns) != 0, (reasons & kPowerCap) != 0});
      reasons = 0;
    }
  }
  return rows;
}

PageData telemetry_data(const pb::Run& run) {
  std::map<std::string, std::vector<const pb::TelemetrySample*>, NaturalOrder> samples_by_part;
  for (const pb::Task& task : run.tasks()) {
    for (const pb::PartTelemetry& part : task.telemetry()) {
      for (const pb::TelemetrySample& sample : part.samples()) {
        samples_by_part[part.node() + "/" + part.part()].push_back(&sample);
      }
    }
  }
  PageData parts = PageData::array();
  for (const auto& [name, samples] : samples_by_part) {
    const bool slowed = std::ranges::any_of(samples, [](const auto* sample) {
      return (sample->clock_reasons() & kFaultySlowdowns) != 0;
    });
    parts.push_back(
        {{"part", name},
         {"bad", slowed || std::ranges::count(run.findings(), name, &pb::Finding::part) > 0}});
  }
  const size_t total = keep_worst(parts, kMostTelemetryParts);
  for (PageData& part : parts) {
    auto& samples = samples_by_part.at(part["part"]);
    std::ranges::stable_sort(samples, {}, &pb::TelemetrySample::unix_ms);
    part["rows"] = telemetry_rows(samples);
  }
  return {{"total", total}, {"parts", parts}};
}

template <typename Messages>
PageData list_data(const Messages& messages) {
  PageData list = PageData::array();
  for (const auto& message : messages) {
    list.push_back(page_data(message));
  }
  return list;
}

}  // namespace

PageData page_data(const google::protobuf::Message& message) {
  return PageData::parse(to_compact_json(message));
}

PageData node_data(const pb::Node& node) {
  const pb::Inventory& inventory = node.inventory();
  PageData data = {{"name", node.name()},
                   {"cpu", inventory.cpu().model()},
                   {"labels", sorted(node.labels())},
                   {"versions", sorted(inventory.versions())},
                   {"settings", sorted(inventory.settings())},
                   {"environment", sorted(inventory.environment())},
                   {"parts", PageData::array()}};
  for (const pb::Gpu& gpu : inventory.gpus()) {
    data["parts"].push_back({device_name(gpu), gpu.model(), gpu.serial(), gpu.uuid(),
                             gpu.pci_address(), gpu.firmware()});
  }
  for (const pb::Nic& nic : inventory.nics()) {
    if (is_rdma(nic) || nic.kind() == "ethernet" ||
        std::ranges::count(inventory.rails(), nic.name(), &pb::Rail::interface) > 0) {
      const std::string speed =
          nic.has_speed_gbit_per_s() ? fmt::format(" {:g} Gbit/s", nic.speed_gbit_per_s()) : "";
      data["parts"].push_back({nic.name(), trim(nic.model() + " " + nic.kind() + speed), "",
                               nic.address(), "", nic.firmware()});
    }
  }
  return data;
}

PageData report_data(const pb::Run& run) {
  auto tables = std::async(std::launch::async,
                           [&] { return std::pair(render_results(run), grid_data(run)); });
  const pb::Manifest& manifest = run.manifest();
  PageData data = {{"title", run_title(run)},
                   {"verdict", run.has_verdict() ? name_of(run.verdict()) : name_of(run.state())},
                   {"origin", name_of(run.origin())},
                   {"submitted_unix_ms", run.submitted_unix_ms()},
                   {"shared_device", std::ranges::any_of(run.tasks(), &pb::Task::shared_device)},
                   {"findings", list_data(run.findings())},
                   {"resolved", list_data(run.resolved())},
                   {"unmeasured", to_vector(run.unmeasured())},
                   {"untested", untested_lines(run)},
                   {"notes", to_vector(run.notes())},
                   {"differences", to_vector(run.differences())},
                   {"scaling", PageData::array()},
                   {"coverage", PageData::array()},
                   {"nodes", PageData::array()},
                   {"version", fmt::format("{} ({})", manifest.version(), manifest.commit())},
                   {"job", to_json(manifest.job())}};
  for (const pb::Scaling& entry : run.scaling()) {
    data["scaling"].push_back({{"series", trim(entry.benchmark() + " " + scaling_case(entry))},
                               {"nodes", entry.nodes()},
                               {"efficiency", rounded(entry.efficiency())},
                               {"denominator", entry.denominator()}});
  }
  for (const pb::Fabric& fabric : run.fabrics()) {
    data["coverage"].push_back(page_data(fabric.coverage()));
  }
  for (const pb::Node& node : manifest.nodes()) {
    data["nodes"].push_back(node_data(node));
  }
  data["sweeps"] = sweep_data(run);
  data["peers"] = peer_data(readings_of(run));
  if (const auto roofline = planning::roofline_of(run)) {
    data["roofline"] = page_data(*roofline);
  }
  data["links"] = matrix_data(run);
  data["telemetry"] = telemetry_data(run);
  auto [results, grid] = tables.get();
  data["results"] = std::move(results);
  data["grid"] = std::move(grid);
  return data;
}

}  // namespace fabricbench
