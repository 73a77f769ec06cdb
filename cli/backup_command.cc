#include <fcntl.h>
#include <unistd.h>
#include "cli/commands.h"
#include "common/error.h"
#include "common/units.h"
#include "controller/store/store.h"

namespace fabricbench {
namespace {

struct BackupOptions {
  ClientOptions client;
  fs::path file;
};

int run_backup(const BackupOptions& options) {
  if (std::error_code ignored; fs::exists(fs::symlink_status(options.file, ignored))) {
    fail(ErrorKind::bad_input, "{} exists already, and a backup replaces nothing",
         options.file.string());
  }
  // The file gets its name only once it is whole.
  const TemporaryDirectory directory(fs::absolute(options.file).parent_path(), ".backup-");
  const fs::path draft = directory.path() / "copy";
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (options.client.is_remote()) {
    Client(options.client.controller).backup([&](std::string_view bytes) {
      write_all(file, bytes, options.file);
    });
  } else {
    StoreReader(options.client.store_path()).copy_to(draft);
  }
  if (::fsync(file.get()) != 0 || ::rename(draft.c_str(), options.file.c_str()) != 0) {
    fail(ErrorKind::unavailable, "cannot write {}: {}", options.file.string(), errno_text());
  }
  fmt::print(stderr, "Wrote {} ({}).\n", options.file.string(),
             format_bytes(static_cast<double>(fs::file_size(options.file))));
  return kExitPass;
}

}  // namespace

Command backup_command(CLI::App& program) {
  const auto options = std::make_shared<BackupOptions>();
  CLI::App* parser = program.add_subcommand("backup", "Copy a store, even while it is in use");
  parser->add_option("file", options->file, "A new file; it opens as any store does")->required();
  add_client_options(*parser, options->client);
  parser->footer(
      "Example:\n  fabricbench backup results-monday.db --controller head:7470 --credentials "
      "certs/operator");
  return {.parser = parser, .run = [options] { return run_backup(*options); }};
}

}  // namespace fabricbench
