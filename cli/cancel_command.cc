#include <spdlog/spdlog.h>

#include "cli/commands.h"
#include "common/error.h"
#include "common/text.h"
#include "controller/store/store.h"

namespace fabricbench {
namespace {

struct CancelOptions {
  ClientOptions client;
  std::string run;
};

int cancel_run(const CancelOptions& options) {
  const auto client = find_controller(options.client);
  const pb::RunSummary run = client ? client->cancel(options.run)
                                    : StoreReader(options.client.store_path()).summary(options.run);
  if (!client && !run.has_verdict()) {
    fail(ErrorKind::unavailable, "only a controller can cancel run {}; name it with --controller",
         run.id());
  }
  if (run.has_store_problem()) {
    spdlog::warn(
        "the store cannot record this yet ({}). If the controller is restarted before it can, "
        "cancel the run again",
        printable(run.store_problem()));
  }
  print_result(options.client, run, [&] {
    if (run.state() == pb::RUN_STATE_FINISHED) {
      return fmt::format("Run {} had already finished.\n", run.id());
    }
    return fmt::format("Run {} is {}.\n", run.id(), run.has_verdict() ? "cancelled" : "stopping");
  });
  return kExitPass;
}

}  // namespace

Command cancel_command(CLI::App& program) {
  const auto options = std::make_shared<CancelOptions>();
  CLI::App* parser = program.add_subcommand("cancel", "Stop a run, keeping what it has measured");
  add_run_argument(*parser, "run", options->run)->required();
  add_client_options(*parser, options->client);
  parser->footer("Example:\n  fabricbench cancel 12 --controller head:7470 --insecure");
  return {.parser = parser, .run = [options] { return cancel_run(*options); }};
}

}  // namespace fabricbench
