#include "cli/commands.h"
#include "domain/topology/topology.h"
#include "report/text/listings.h"

namespace fabricbench {

Command topology_command(CLI::App& program) {
  const auto options = std::make_shared<ClientOptions>();
  const auto file = std::make_shared<std::string>();
  CLI::App* parser =
      program.add_subcommand("topology", "Check a topology file, and print what it says");
  parser->add_option("file", *file, "Slurm's topology.conf, an MPI hostfile, or YAML")->required();
  add_format_option(*parser, *options);
  parser->footer("Example:\n  fabricbench topology /etc/slurm/topology.conf");
  return {.parser = parser, .run = [options, file] {
            const pb::Topology topology = read_topology(*file);
            print_result(*options, topology, [&] { return render_topology(topology); });
            return kExitPass;
          }};
}

}  // namespace fabricbench
