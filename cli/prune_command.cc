#include <fmt/format.h>
#include "cli/commands.h"
#include "common/clock/clock.h"
#include "controller/store/store.h"

namespace fabricbench {
namespace {

struct PruneOptions {
  ClientOptions client;
  std::string age;
};

int run_prune(const PruneOptions& options) {
  const double age_s = parse_age_s(options.age, "--older-than");
  // Read first, so that a mistyped path makes no store.
  const StoreReader existing(options.client.store_path());
  Store store(options.client.store_path());
  const std::int64_t before_unix_ms = now_unix_ms() - static_cast<std::int64_t>(age_s * 1e3);
  bool any = false;
  while (store.thin_some(before_unix_ms)) {
    any = true;
  }
  if (any) {
    store.record({.name = user_name()}, "prune", "older than " + options.age);
  }
  fmt::print("{}\n", any ? "The old runs' samples are thinned." : "No run was left to thin.");
  return kExitPass;
}

}  // namespace

Command prune_command(CLI::App& program) {
  const auto options = std::make_shared<PruneOptions>();
  CLI::App* parser = program.add_subcommand(
      "prune", "Thin the raw samples of old runs, in a store that has no controller");
  parser->add_option("--older-than", options->age, "Such as 90d")->required()->option_text("AGE");
  parser->add_option("--db", options->client.store, "The store (default: under XDG_STATE_HOME)")
      ->type_name("FILE");
  parser->footer("Example:\n  fabricbench prune --older-than 90d");
  return {.parser = parser, .run = [options] { return run_prune(*options); }};
}

}  // namespace fabricbench
