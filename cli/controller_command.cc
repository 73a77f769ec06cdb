#include <latch>

#include "cli/commands.h"
#include "cli/signals.h"
#include "controller/service/controller.h"
#include "controller/topology/topology.h"
#include "kernels/benchmarks/registry.h"

namespace fabricbench {
namespace {

int serve_controller(const ClientOptions& options, const std::string& topology_file) {
  log_activity();
  std::latch stopped(1);
  const OnInterrupt stop([&] { stopped.count_down(); });
  const Controller controller(
      {.listen = options.controller,
       .store = options.store_path(),
       .catalog = built_in_catalog(),
       .topology = topology_file.empty() ? pb::Topology() : read_topology(topology_file)});
  stopped.wait();
  return kExitPass;
}

}  // namespace

Command controller_command(CLI::App& program) {
  const auto options = std::make_shared<ClientOptions>();
  const auto topology = std::make_shared<std::string>();
  CLI::App* parser = program.add_subcommand(
      "controller", "Schedule runs on the agents that connect, and store the results");
  parser->add_option("--listen", options->controller.address, "Where agents and clients connect")
      ->required()
      ->option_text("HOST:PORT");
  parser
      ->add_option("--db", options->store,
                   "The store, on a local disk (default: under XDG_STATE_HOME)")
      ->type_name("FILE");
  add_topology_option(*parser, *topology);
  add_security_options(*parser, options->controller);
  parser->footer(
      "Example:\n  fabricbench controller --listen 0.0.0.0:7470 --db results.db --insecure");
  return {.parser = parser,
          .run = [options, topology] { return serve_controller(*options, *topology); }};
}

}  // namespace fabricbench
