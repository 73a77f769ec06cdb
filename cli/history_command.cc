#include "cli/commands.h"
#include "controller/report/listings.h"
#include "controller/store/store.h"
#include "kernels/benchmarks/registry.h"

namespace fabricbench {
namespace {

struct HistoryOptions {
  ClientOptions client;
  std::string node;
  std::uint32_t limit = 20;
};

int run_history(const HistoryOptions& options) {
  const pb::NodeHistory history =
      options.client.is_remote()
          ? Client(options.client.controller).history(options.node, options.limit)
          : StoreReader(options.client.store_path()).history(options.node, options.limit);
  print_result(options.client, history,
               [&] { return render_history(history, built_in_catalog()); });
  return kExitPass;
}

}  // namespace

Command history_command(CLI::App& program) {
  const auto options = std::make_shared<HistoryOptions>();
  CLI::App* parser = program.add_subcommand("history", "List one node's results, newest run first");
  parser->add_option("node", options->node, "Its name")->required();
  parser->add_option("--limit", options->limit, "How many runs (default: 20; 0 for as many as fit)")
      ->option_text("N");
  add_client_options(*parser, options->client);
  parser->footer("Example:\n  fabricbench history n17");
  return {.parser = parser, .run = [options] { return run_history(*options); }};
}

}  // namespace fabricbench
