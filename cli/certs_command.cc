#include <absl/strings/escaping.h>

#include "agent/inventory/inventory.h"
#include "cli/commands.h"
#include "common/error.h"
#include "common/host_list.h"
#include "common/text.h"
#include "common/tls/certificates.h"
#include "common/units.h"

namespace fabricbench {
namespace {

struct CertsOptions {
  fs::path directory;
  std::vector<std::string> hosts;
  std::string nodes;
  std::vector<std::string> operators;
  std::vector<std::string> viewers;
  unsigned days = 730;
};

constexpr unsigned kAuthorityDays = 3650;
constexpr fs::perms kPrivateFile = fs::perms::owner_read | fs::perms::owner_write;
constexpr fs::perms kPublicFile = kPrivateFile | fs::perms::group_read | fs::perms::others_read;

struct Order {
  fs::path folder;
  Identity identity;
  std::vector<std::string> hosts;
};

std::vector<Order> orders_for(const CertsOptions& options, bool first_time) {
  std::vector<Order> orders;
  const bool names_clients =
      !options.nodes.empty() || !options.operators.empty() || !options.viewers.empty();
  if (first_time || !options.hosts.empty()) {
    orders.push_back({"controller",
                      {.name = "controller"},
                      options.hosts.empty()
                          ? std::vector<std::string>{default_node_name(), "localhost", "127.0.0.1"}
                          : options.hosts});
  }
  if (first_time || (!names_clients && options.hosts.empty())) {
    orders.push_back({"operator", {"operator", {Role::operate}}});
    orders.push_back({"viewer", {"viewer", {Role::view}}});
  }
  // One that any node can use would undo the point of one for each node.
  if (first_time
          ? options.nodes.empty()
          : !names_clients && options.hosts.empty() && fs::exists(options.directory / "agent")) {
    orders.push_back({"agent", {"agent", {Role::agent}}});
  }
  const auto add_named = [&](const char* folder, Role role, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) {
        fail(ErrorKind::bad_input, "'{}' cannot name a folder", printable(name));
      }
      orders.push_back({fs::path(folder) / name, {name, {role}}});
    }
  };
  add_named("nodes", Role::node,
            options.nodes.empty() ? std::vector<std::string>{} : expand_host_list(options.nodes));
  add_named("operators", Role::operate, options.operators);
  add_named("viewers", Role::view, options.viewers);
  return orders;
}

void write_pair(const fs::path& stem, const KeyedCertificate& pair) {
  if (std::error_code error; !fs::create_directories(stem.parent_path(), error) && error) {
    fail(ErrorKind::bad_input, "cannot make {}: {}", stem.parent_path().string(), error.message());
  }
  replace_file(stem.string() + ".key", pair.key, kPrivateFile);
  replace_file(stem.string() + ".crt", pair.certificate, kPublicFile);
}

// A viewer also gets a token for browsers and Prometheus, of which the controller keeps the hash.
// It stays the same when the certificate is renewed.
void write_token(const fs::path& directory, const Order& order) {
  const fs::path file = directory / order.folder / "token";
  if (order.identity.roles.contains(Role::view) && !fs::exists(file)) {
    const std::string token = make_token();
    const fs::path hashes = directory / "controller/http-tokens";
    const std::string earlier = fs::exists(hashes) ? trim(read_file(hashes, kMiB)) + "\n" : "";
    replace_file(hashes,
                 fmt::format("{}{}  {}\n", earlier, absl::BytesToHexString(sha256(token)),
                             join(words(order.identity.name), " ")),
                 kPrivateFile);
    replace_file(file, token + "\n", kPrivateFile);
  }
}

int run_certs(const CertsOptions& options) {
  const fs::path stem = options.directory / "authority/ca";
  const bool first_time = !fs::exists(stem.parent_path());
  if (first_time && fs::exists(options.directory / "controller")) {
    fail(ErrorKind::bad_input,
         "{} has credentials but no authority; put that back, or name a new directory",
         options.directory.string());
  }
  const KeyedCertificate authority =
      first_time ? make_authority(std::max(kAuthorityDays, options.days))
                 : KeyedCertificate{read_file(stem.string() + ".crt", kMiB),
                                    read_file(stem.string() + ".key", kMiB)};
  require_usable(authority, stem.string() + ".crt");
  // All are made before any is written, so that a bad name leaves nothing behind.
  std::map<fs::path, KeyedCertificate> issued;
  const std::vector<Order> orders = orders_for(options, first_time);
  for (const Order& order : orders) {
    issued[options.directory / order.folder] =
        issue_certificate(authority, order.identity, order.hosts, options.days);
  }
  if (first_time) {
    write_pair(stem, authority);
  }
  for (const auto& [folder, pair] : issued) {
    write_pair(folder / "tls", pair);
    replace_file(folder / "ca.crt", authority.certificate, kPublicFile);
    fmt::print("{}\n", folder.string());
  }
  for (const Order& order : orders) {
    write_token(options.directory, order);
  }
  return kExitPass;
}

}  // namespace

Command certs_command(CLI::App& program) {
  const auto options = std::make_shared<CertsOptions>();
  CLI::App* parser =
      program.add_subcommand("certs", "Make an authority, and credentials for each role");
  parser
      ->add_option("directory", options->directory,
                   "Where they go. An authority that is there is used again")
      ->required();
  parser
      ->add_option("--host", options->hosts,
                   "A name or address that the controller is dialled by; repeatable")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->option_text("NAME");
  parser
      ->add_option("--nodes", options->nodes,
                   "One for each of these nodes, in place of one for all agents")
      ->option_text("HOSTLIST");
  parser
      ->add_option("--operator", options->operators,
                   "One for this person, who may start and cancel runs; repeatable")
      ->allow_extra_args(false)
      ->option_text("NAME");
  parser
      ->add_option("--viewer", options->viewers,
                   "One for this person, who may only read; repeatable")
      ->allow_extra_args(false)
      ->option_text("NAME");
  parser->add_option("--days", options->days, "How long they last (default: 730)")
      ->check(CLI::Range(1U, 36500U))
      ->option_text("N");
  parser->footer(
      "Example:\n  fabricbench certs certs --host head --nodes 'n[1-16]' --operator alice");
  return {.parser = parser, .run = [options] { return run_certs(*options); }};
}

}  // namespace fabricbench
