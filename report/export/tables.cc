// CSV and Markdown.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include <sstream>
#include "common/host_list.h"
#include "common/json/json.h"
#include "common/text.h"
#include "domain/params.h"
#include "report/export/escaping.h"
#include "report/export/exports.h"
#include "report/text/pair_grid.h"
#include "report/text/result_tables.h"
#include "report/text/run_report.h"

namespace fabricbench {
namespace {

using Cells = std::vector<std::pair<std::string, std::string>>;

// Objects give a column for each of their keys, and a list stays one cell of JSON.
void flatten(const nlohmann::ordered_json& value, const std::string& name, Cells& cells) {
  if (!value.is_object()) {
    cells.emplace_back(name, value.is_string() ? value.get<std::string>() : value.dump());
    return;
  }
  for (const auto& entry : value.items()) {
    flatten(entry.value(), name.empty() ? entry.key() : name + "." + entry.key(), cells);
  }
}

std::string markdown_list(const std::string& title, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += "- " + markdown_text(line) + "\n";
  }
  return text.empty() ? "" : fmt::format("\n## {}\n\n{}", title, text);
}

}  // namespace

std::vector<std::vector<std::string>> tabulate(const google::protobuf::Message& document) {
  const auto whole = nlohmann::ordered_json::parse(to_compact_json(document));
  const auto& type = *document.GetDescriptor();
  auto items = nlohmann::ordered_json::array({whole});
  std::vector<std::string> columns;
  for (int i = 0; i < type.field_count(); ++i) {
    if (const auto* field = type.field(i);
        field->is_repeated() && !field->is_map() && field->message_type() != nullptr) {
      items = whole.at(field->name());
      // An empty list still has a heading.
      for (int j = 0; items.empty() && j < field->message_type()->field_count(); ++j) {
        columns.push_back(field->message_type()->field(j)->name());
      }
      break;
    }
  }
  std::vector<std::vector<std::string>> rows(1);
  for (const auto& item : items) {
    Cells cells;
    flatten(item, "", cells);
    auto& row = rows.emplace_back();
    for (auto& [name, text] : cells) {
      const size_t column = std::ranges::find(columns, name) - columns.begin();
      if (column == columns.size()) {
        columns.push_back(name);
      }
      row.resize(columns.size());
      row[column] = std::move(text);
    }
  }
  rows.front() = columns;
  for (auto& row : rows) {
    row.resize(columns.size());
  }
  return rows;
}

std::string run_as_csv(const pb::Run& run) {
  std::string text =
      csv_row({"run",   "origin", "task",          "benchmark", "backend",    "nodes",
               "ranks", "rail",   "shared_device", "status",    "reason",     "point",
               "node",  "device", "peer_device",   "params",    "size_bytes", "dtype",
               "wrong", "metric", "value",         "expected",  "met"});
  const auto number_if = [](bool present, auto number) {
    return present ? fmt::format("{}", number) : "";
  };
  // A row's first cells, to go on from.
  const auto lead_of = [](const std::vector<std::string>& cells) {
    std::string lead = csv_row(cells);
    lead.back() = ',';
    return lead;
  };
  for (const pb::Task& task : run.tasks()) {
    const std::string of_task =
        lead_of({run.id(), name_of(run.origin()), std::to_string(task.id()), task.benchmark(),
                 name_of(task.backend()), compress_host_list(to_vector(task.nodes())),
                 std::to_string(task.ranks()), number_if(task.has_rail(), task.rail()),
                 task.shared_device() ? "true" : "false", name_of(task.status()), task.reason()});
    text += task.points().empty() ? of_task + csv_row(std::vector<std::string>(12)) : "";
    for (int i = 0; i < task.points_size(); ++i) {
      const pb::Point& point = task.points(i);
      const auto size = lookup(point.params(), "size_bytes").value_or(pb::Value());
      const std::string of_point =
          of_task +
          lead_of({std::to_string(i), point.node(), point.device(), point.peer_device(),
                   format_params(point.params()), number_if(size.has_integer(), size.integer()),
                   lookup(point.params(), "dtype").value_or(pb::Value()).text(),
                   number_if(point.has_wrong(), point.wrong())});
      for (const auto& [metric, value] : sorted(point.metrics())) {
        const pb::Judgement* shown = nullptr;
        for (const pb::Judgement& judgement : point.judgements()) {
          shown = judgement.metric() == metric && (shown == nullptr || shown->met()) ? &judgement
                                                                                     : shown;
        }
        text += of_point + csv_row({metric, fmt::format("{}", value),
                                    shown != nullptr ? fmt::format("{}", shown->expected()) : "",
                                    shown != nullptr ? fmt::format("{}", shown->met()) : ""});
      }
    }
  }
  return text;
}

std::string run_as_markdown(const pb::Run& run) {
  std::string text =
      fmt::format("# {}: {}\n", run.has_verdict() ? name_of(run.verdict()) : name_of(run.state()),
                  markdown_text(run_title(run)));
  text += run.findings().empty() ? "" : "\n## Findings\n";
  for (const pb::Finding& finding : run.findings()) {
    text += fmt::format("\n### {}\n\n{}\n\n", markdown_text(finding_title(finding)),
                        markdown_text(finding.summary()));
    for (const pb::Evidence& evidence : finding.evidence()) {
      text +=
          evidence.text() == finding.summary() ? "" : "- " + markdown_text(evidence.text()) + "\n";
    }
    text += "- **Action:** " + markdown_text(finding.action()) + "\n";
  }
  text += markdown_list("Not measured", to_vector(run.unmeasured())) +
          markdown_list("Waiting for a test", untested_lines(run));
  // Indented, since no text can close such a block as it could a fence.
  text += "\n## Results\n\n";
  std::istringstream results(render_heat_map(pair_grid(run)) + render_results(run));
  for (std::string line; std::getline(results, line);) {
    text += line.empty() ? "\n" : "    " + line + "\n";
  }
  return text + markdown_list("Notes", to_vector(run.notes()));
}

}  // namespace fabricbench
