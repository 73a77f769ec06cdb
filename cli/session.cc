#include "cli/session.h"

#include <unistd.h>

#include <cstdio>

#include "cli/progress_display.h"
#include "common/error.h"
#include "common/json.h"
#include "controller/report/run_report.h"
#include "controller/store/store_lock.h"

namespace fabricbench {

fs::path ClientOptions::store_path() const {
  if (!store.empty()) {
    return store;
  }
  const auto state = environment_variable("XDG_STATE_HOME");
  const auto home = environment_variable("HOME");
  if (!state && !home) {
    fail(ErrorKind::bad_input, "neither XDG_STATE_HOME nor HOME is set; name a store with --db");
  }
  return (state ? fs::path(*state) : fs::path(home.value_or("")) / ".local/state") /
         "fabricbench/results.db";
}

std::unique_ptr<Client> find_controller(const ClientOptions& options) {
  if (options.is_remote()) {
    return std::make_unique<Client>(options.controller);
  }
  const Endpoint holder{.address = store_holder(options.store_path()).value_or("")};
  return holder.is_unix_socket() ? std::make_unique<Client>(holder) : nullptr;
}

void print_result(const ClientOptions& options, const google::protobuf::Message& message,
                  const std::function<std::string()>& render) {
  const std::string text = options.format == "json" ? to_json(message) : render();
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  // A reader such as `head` may stop when it has enough.
  if (!written && errno != EPIPE) {
    fail(ErrorKind::failed, "cannot write the output: {}", errno_text());
  }
}

int print_run(const ClientOptions& options, pb::Run run) {
  // A task that is still running has no status to show.
  auto& tasks = *run.mutable_tasks();
  tasks.erase(std::ranges::remove(tasks, pb::TASK_STATUS_UNSPECIFIED, &pb::Task::status).begin(),
              tasks.end());
  const bool colour = ::isatty(STDOUT_FILENO) == 1 && !environment_variable("NO_COLOR") &&
                      environment_variable("TERM") != "dumb";
  print_result(options, run, [&] { return render_run(run, colour); });
  switch (run.verdict()) {
    case pb::VERDICT_PASS:
      return kExitPass;
    case pb::VERDICT_DEGRADED:
    case pb::VERDICT_FAIL:
      return kExitFault;
    default:
      return kExitInconclusive;
  }
}

std::string wait_for_run(const Client& client, const std::string& run) {
  ProgressDisplay display;
  return client.watch(run, [&](const pb::RunProgress& progress) { display.update(progress); });
}

}  // namespace fabricbench
