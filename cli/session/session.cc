#include "cli/session/session.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <list>

#include "cli/session/progress_display.h"
#include "common/error.h"
#include "common/json/json.h"
#include "controller/store/store.h"
#include "controller/store/store_lock.h"
#include "report/export/escaping.h"
#include "report/export/exports.h"
#include "report/text/run_report.h"

#ifdef FABRICBENCH_WITH_MIMALLOC
#include <mimalloc.h>
#endif

namespace fabricbench {

namespace {

const pb::Run& keep_until_exit(pb::Run run) {
  // A task that is still running has no status to show.
  auto& tasks = *run.mutable_tasks();
  tasks.erase(std::ranges::remove(tasks, pb::TASK_STATUS_UNSPECIFIED, &pb::Task::status).begin(),
              tasks.end());
  static auto& kept = *new std::list<pb::Run>;
  return kept.emplace_back(std::move(run));
}

bool is_standard_output(const std::string& file) { return file.empty() || file == "-"; }

bool is_device_or_pipe(const std::string& file) {
  std::error_code ignored;
  return fs::is_other(file, ignored);
}

void write_file(const std::string& file, const std::string& text) {
  if (is_device_or_pipe(file)) {
    // Written to, since replacing it would destroy it.
    write_all(FileDescriptor(::open(file.c_str(), O_WRONLY | O_CLOEXEC)), text, file);
    return;
  }
  replace_file(fs::weakly_canonical(file), text,
               fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read |
                   fs::perms::others_read);
}

Colour colour_of_stdout() {
  const bool wanted = ::isatty(STDOUT_FILENO) == 1 && !environment_variable("NO_COLOR") &&
                      environment_variable("TERM") != "dumb";
  return wanted ? Colour::on : Colour::off;
}

}  // namespace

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

void expect_large_run() {
#ifdef FABRICBENCH_WITH_MIMALLOC
  mi_option_enable(mi_option_large_os_pages);
#endif
}

const pb::Run& fetch_run(const ClientOptions& options, const std::string& run) {
  expect_large_run();
  return keep_until_exit(options.is_remote() ? Client(options.controller).show(run)
                                             : StoreReader(options.store_path()).load(run));
}

void require_writable(const std::string& file) {
  if (is_standard_output(file)) {
    return;
  }
  std::error_code error;
  const fs::path directory = fs::weakly_canonical(fs::absolute(file), error).parent_path();
  if (is_device_or_pipe(file)) {
    if (::access(file.c_str(), W_OK) != 0) {
      fail(ErrorKind::bad_input, "cannot write {}: {}", file, errno_text());
    }
    return;
  }
  if (error) {
    fail(ErrorKind::bad_input, "cannot write {}: {}", file, error.message());
  }
  if (fs::is_directory(file, error) || !fs::is_directory(fs::absolute(file).parent_path(), error)) {
    fail(ErrorKind::bad_input, "cannot write {}: it is a directory, or its own does not exist",
         file);
  }
  // Permissions do not tell: root passes them even where the file system takes nothing.
  try {
    const TemporaryDirectory trial(directory, ".draft-");
  } catch (const Error& refusal) {
    fail(ErrorKind::bad_input, "cannot write {}: {}", file, refusal.what());
  }
}

void write_output(const std::string& file, const std::string& text) {
  if (!is_standard_output(file)) {
    write_file(file, text);
    return;
  }
  const bool written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  // A reader such as `head` may stop when it has enough.
  if (!written && errno != EPIPE) {
    fail(ErrorKind::failed, "cannot write the output: {}", errno_text());
  }
}

void print_result(const ClientOptions& options, const google::protobuf::Message& message,
                  const std::function<std::string()>& render) {
  std::string text;
  if (options.format == "csv") {
    for (const auto& row : tabulate(message)) {
      text += csv_row(row);
    }
  } else if (options.format == "markdown") {
    text = markdown_table(tabulate(message));
  } else if (options.format == "json") {
    text = to_json(message);
  } else {
    text = render();
  }
  write_output("", text);
}

std::string format_run(const pb::Run& run, const std::string& format, Colour colour) {
  const std::map<std::string, std::string (*)(const pb::Run&)> writers = {
      {"csv", run_as_csv},
      {"markdown", run_as_markdown},
      {"junit", run_as_junit},
      {"nccl-tests", run_as_nccl_tests}};
  if (const auto write = lookup(writers, format)) {
    return (*write)(run);
  }
  return format == "json" ? to_json(run) : render_run(run, colour);
}

int exit_code_of(pb::Verdict verdict) {
  switch (verdict) {
    case pb::VERDICT_PASS:
      return kExitPass;
    case pb::VERDICT_DEGRADED:
    case pb::VERDICT_FAIL:
      return kExitFault;
    default:
      return kExitInconclusive;
  }
}

int print_run(const ClientOptions& options, pb::Run run) {
  const pb::Run& kept = keep_until_exit(std::move(run));
  write_output("", format_run(kept, options.format, colour_of_stdout()));
  return exit_code_of(kept.verdict());
}

std::string wait_for_run(const Client& client, const std::string& run) {
  ProgressDisplay display;
  return client.watch(run, [&](const pb::RunProgress& progress) { display.update(progress); });
}

}  // namespace fabricbench
