#include "cli/sizing_options.h"
#include "common/yaml/yaml_node.h"
#include "tools/sizing/decision.h"
#include "tools/sizing/tables.h"

namespace fabricbench {
namespace {

struct CostOptions {
  ClientOptions client;
  std::string file;
};

int print_costs(const CostOptions& options) {
  const pb::CostComparison comparison = sizing::compare_costs(
      sizing::parse_cost_study(options.file, read_file(options.file, kMaxYamlBytes)),
      [&](const std::string& run) { return fetch_measurements(options.client, run); });
  print_result(options.client, comparison, [&] { return sizing::render_costs(comparison); });
  return comparison.has_choice() ? kExitPass : kExitFault;
}

}  // namespace

Command cost_command(CLI::App& program) {
  const auto options = std::make_shared<CostOptions>();
  CLI::App* parser =
      program.add_subcommand("cost", "Compare systems by what they cost, at your prices");
  parser->add_option("file", options->file, "A YAML file of systems and prices")->required();
  add_catalog_option(*parser);
  add_client_options(*parser, options->client);
  parser->footer(R"(Exits 1 if no system meets the requirements.

Example:
  fabricbench cost deploy/plans/serving-cost.yaml)");
  return {.parser = parser, .run = [options] { return print_costs(*options); }};
}

}  // namespace fabricbench
