#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "domain/hardware/accelerators.h"
#include "engine/roofline/roofline.h"
#include "report/text/table.h"
#include "tools/sizing/tables.h"

namespace fabricbench::sizing {
namespace {

template <typename Map>
std::string entry_cell(const Map& map, const std::string& key) {
  const auto value = lookup(map, key);
  return value ? format_number(*value) : "";
}

std::string error_cell(bool present, double percent) {
  // With no plus sign, so that the column is aligned as numbers are.
  return present ? fmt::format("{:.1f}%", percent) : "";
}

std::string render_points(const pb::Roofline& roofline, const std::string& device) {
  Table table;
  table.add_row({"operation", "dtype", "FLOP/byte", "TFLOPS", "roof", "of roof", "bound by"});
  std::map<std::string, std::vector<std::string>> names_by_lever;
  for (const pb::RooflinePoint& point : roofline.points()) {
    if (point.device() == device) {
      table.add_row(
          {point.name().substr(0, 22), point.dtype(),
           format_number(point.intensity_flop_per_byte()),
           number_cell(point.has_tflops(), point.tflops()),
           format_number(point.attainable_tflops()),
           point.has_tflops() ? fmt::format("{:.0f}%", 100 * point.share_of_attainable()) : "",
           point.bound() == kHostLinkResource ? "host" : point.bound()});
      names_by_lever[point.lever()].push_back(point.name() + " " + point.dtype());
    }
  }
  std::string text = names_by_lever.empty() ? "" : "\n" + table.render(2) + "\n";
  for (const auto& [lever, names] : names_by_lever) {
    text += wrap("  - ", join_some(names, ", ", 3) + ": " + lever);
  }
  return text;
}

std::string render_device(const pb::Roofline& roofline, const std::string& device) {
  Table compute;
  compute.add_row({"TFLOPS", "measured", "sustained", "datasheet", "ridge FLOP/byte", "roof is"});
  for (const pb::ComputeCeiling& ceiling : roofline.ceilings()) {
    if (ceiling.device() == device) {
      compute.add_row(
          {ceiling.dtype(), number_cell(ceiling.has_measured_tflops(), ceiling.measured_tflops()),
           number_cell(ceiling.has_sustained_tflops(), ceiling.sustained_tflops()),
           number_cell(ceiling.has_datasheet_tflops(), ceiling.datasheet_tflops()),
           format_number(ceiling.ridge_flop_per_byte()), name_of(ceiling.provenance())});
    }
  }
  Table bandwidth;
  bandwidth.add_row({"GB/s", "measured", "datasheet"});
  for (const pb::BandwidthCeiling& ceiling : roofline.bandwidths()) {
    if (ceiling.device() == device) {
      bandwidth.add_row(
          {ceiling.resource(),
           number_cell(ceiling.has_measured_gb_per_s(), ceiling.measured_gb_per_s()),
           number_cell(ceiling.has_datasheet_gb_per_s(), ceiling.datasheet_gb_per_s())});
    }
  }
  return wrap("", fmt::format("Roofline of {}, from run {}", device, roofline.run())) +
         compute.render(2) + "\n" + bandwidth.render(2) + render_points(roofline, device);
}

std::string render_fit(const pb::NetworkForecast& forecast, int index) {
  const pb::CollectiveFit& fit = forecast.fits(index);
  Table table;
  table.add_row({"nodes", "size", "time us", "busbw GB/s", "measured us", "error", ""});
  std::string pattern;
  for (const pb::CollectiveForecast& row : forecast.collectives()) {
    if (static_cast<int>(row.fit()) == index) {
      pattern = row.pattern();
      table.add_row({std::to_string(row.nodes()), format_size(row.size_bytes()),
                     format_number(row.time_us()), format_number(row.busbw_gb_per_s()),
                     number_cell(row.has_measured_time_us(), row.measured_time_us()),
                     error_cell(row.has_error_percent(), row.error_percent()),
                     row.held_out() ? "held out" : ""});
    }
  }
  const std::string latency =
      fit.has_latency_us() ? format_number(fit.latency_us()) + " us a step" : "latency not seen";
  return wrap("", fmt::format("{} ({}, {} a node)", fit.benchmark(), fit.conditions(),
                              count_of(fit.ranks_per_node(), "rank"))) +
         wrap("  ",
              fmt::format("Measured on {} nodes: {} GB/s a node, {}, growing as {}. The fit "
                          "is off by {:.1f}% on average and {:.1f}% at worst, over {}.",
                          fmt::join(fit.nodes(), ", "), format_number(fit.bandwidth_gb_per_s()),
                          latency, pattern, fit.mean_error_percent(), fit.worst_error_percent(),
                          count_of(fit.points(), "point"))) +
         table.render(2);
}

std::string render_steps(const pb::NetworkForecast& forecast) {
  std::map<std::string, Table> tables;
  for (const pb::TrainStepForecast& step : forecast.train_steps()) {
    const auto [entry, is_new] = tables.try_emplace(step.params());
    if (is_new) {
      entry->second.add_row(
          {"nodes", "time us", "exposed us", "tokens/s", "measured us", "error", ""});
    }
    entry->second.add_row({std::to_string(step.nodes()), format_number(step.time_us()),
                           format_number(step.exposed_communication_us()),
                           number_cell(step.has_tokens_per_s(), step.tokens_per_s()),
                           number_cell(step.has_measured_time_us(), step.measured_time_us()),
                           error_cell(step.has_error_percent(), step.error_percent()),
                           step.held_out() ? "held out" : ""});
  }
  std::string text;
  for (const auto& [params, table] : tables) {
    text += "\n" + wrap("", "train_step (" + params + ")") + table.render(2);
  }
  return text;
}

}  // namespace

std::string number_cell(bool present, double value) { return present ? format_number(value) : ""; }

std::string percent_cell(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string render_inputs(const google::protobuf::RepeatedPtrField<pb::ModelInput>& inputs) {
  std::string text;
  for (const pb::Provenance provenance : {pb::PROVENANCE_MEASURED, pb::PROVENANCE_DATASHEET,
                                          pb::PROVENANCE_GIVEN, pb::PROVENANCE_ASSUMED}) {
    std::vector<std::string> listed;
    for (const pb::ModelInput& input : inputs) {
      if (input.provenance() == provenance) {
        listed.push_back(fmt::format("{}={:.6g}", input.name(),
                                     to_finite_number(format_number(input.value())).value_or(0)));
      }
    }
    if (!listed.empty()) {
      text += wrap(fmt::format("  {:<11}", name_of(provenance)), join(listed, ", "));
    }
  }
  return text.empty() ? "" : "\nInputs (--format json gives the source of each)\n" + text;
}

std::string render_notes(const google::protobuf::RepeatedPtrField<std::string>& notes) {
  return render_list("Notes", to_vector(notes));
}

std::string render_roofline(const pb::Roofline& roofline) {
  std::vector<std::string> parts;
  for (const pb::BandwidthCeiling& ceiling : roofline.bandwidths()) {
    if (ceiling.resource() == "memory") {
      parts.push_back(render_device(roofline, ceiling.device()));
    }
  }
  return join(parts, "\n") + render_notes(roofline.notes());
}

std::string render_network(const pb::NetworkForecast& forecast) {
  std::vector<std::string> fits;
  fits.reserve(forecast.fits_size());
  for (int i = 0; i < forecast.fits_size(); ++i) {
    fits.push_back(render_fit(forecast, i));
  }
  return join(fits, "\n") + render_steps(forecast) + render_inputs(forecast.inputs()) +
         render_notes(forecast.notes());
}

std::string render_matrix(const pb::AcceleratorMatrix& matrix, const std::string& dtype) {
  Table peaks;
  Table rest;
  Table measured;
  std::vector<std::string> heading = {""};
  heading.insert(heading.end(), peak_dtypes().begin(), peak_dtypes().end());
  peaks.add_row(heading);
  rest.add_row({"", "GB", "GB/s", "link GB/s", "W", dtype + " TFLOPS/W", "GEMM"});
  measured.add_row({"", "burst", "sustained", "TFLOPS/W", "memory GB/s", "runs"});
  bool any_measured = false;
  for (const pb::AcceleratorEntry& entry : matrix.accelerators()) {
    const std::string name = entry.name().substr(0, 26);
    std::vector<std::string> cells = {name};
    for (const std::string& type : peak_dtypes()) {
      cells.push_back(entry_cell(entry.peak_tflops(), type));
    }
    peaks.add_row(cells);
    rest.add_row({name, number_cell(entry.has_memory_gb(), entry.memory_gb()),
                  number_cell(entry.has_memory_gb_per_s(), entry.memory_gb_per_s()),
                  number_cell(entry.has_link_gb_per_s(), entry.link_gb_per_s()),
                  number_cell(entry.has_power_w(), entry.power_w()),
                  entry_cell(entry.peak_tflops_per_w(), dtype),
                  entry.has_gemm_share() ? fmt::format("{:.0f}%", 100 * entry.gemm_share()) : ""});
    if (!entry.measured_in_runs().empty()) {
      any_measured = true;
      measured.add_row(
          {name, entry_cell(entry.measured_tflops(), dtype),
           entry_cell(entry.measured_sustained_tflops(), dtype),
           entry_cell(entry.measured_tflops_per_w(), dtype),
           number_cell(entry.has_measured_memory_gb_per_s(), entry.measured_memory_gb_per_s()),
           entry.measured_in_runs(0) + (entry.measured_in_runs_size() > 1 ? " ..." : "")});
    }
  }
  return "Datasheet: dense TFLOPS (TOPS for int8)\n" + peaks.render(2) +
         "\nDatasheet: memory, link and power\n" + rest.render(2) +
         (any_measured ? "\nMeasured: " + dtype + " TFLOPS and memory\n" + measured.render(2)
                       : "\nNone of these was measured in the runs that were read.\n") +
         "\nGEMM is the share of the 16-bit peak that published tests reached.\n"
         "--format json gives the source of each entry.\n";
}

}  // namespace fabricbench::sizing
