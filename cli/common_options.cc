#include <spdlog/spdlog.h>

#include "cli/commands.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {

void add_security_options(CLI::App& parser, Endpoint& endpoint) {
  parser
      .add_option("--credentials", endpoint.credentials_directory,
                  "Holds ca.crt, tls.crt and tls.key, for mutual TLS")
      ->envname("FABRICBENCH_CREDENTIALS")
      ->type_name("DIR");
  parser.add_flag("--insecure", endpoint.insecure, "Use TCP with no encryption or authentication");
}

void add_format_option(CLI::App& parser, ClientOptions& options) {
  parser.add_option("--format", options.format, "The form of the output")
      ->transform(CLI::IsMember({"table", "json"}, CLI::ignore_case))
      ->option_text("table|json");
}

void add_topology_option(CLI::App& parser, std::string& file) {
  parser.add_option("--topology", file, "Slurm's topology.conf, an MPI hostfile, or YAML")
      ->type_name("FILE");
}

void add_client_options(CLI::App& parser, ClientOptions& options) {
  parser
      .add_option("--controller", options.controller.address,
                  "The controller; without one, work on this machine")
      ->envname("FABRICBENCH_CONTROLLER")
      ->option_text("HOST:PORT");
  add_security_options(parser, options.controller);
  parser
      .add_option("--db", options.store,
                  "The store when there is no controller (default: under XDG_STATE_HOME)")
      ->type_name("FILE");
  add_format_option(parser, options);
}

void add_agent_options(CLI::App& parser, AgentOptions& options, const std::string& group) {
  const auto choose_backend = [&options](const std::string& name) {
    options.backend =
        name == "auto" ? pb::BACKEND_UNSPECIFIED : parse_enum<pb::Backend>(name, "backend");
  };
  const auto choose_wrapper = [&options](const std::string& command) {
    options.worker_wrapper = words(command);
  };
  const std::vector<CLI::Option*> added = {
      parser
          .add_option_function<std::string>("--backend", choose_backend,
                                            "auto uses CUDA wherever there are NVIDIA GPUs")
          ->transform(CLI::IsMember({"auto", "cuda", "cpu"}, CLI::ignore_case))
          ->option_text("auto|cuda|cpu"),
      parser
          .add_option("--interface", options.interfaces,
                      "A network interface or RDMA device for collectives; repeatable")
          ->allow_extra_args(false)
          ->delimiter(',')
          ->option_text("NAME"),
      parser.add_option("--gpus", options.gpus, "Use only these GPUs, by index or UUID")
          ->allow_extra_args(false)
          ->delimiter(',')
          ->option_text("LIST"),
      parser.add_flag("--share-gpu", options.share_gpu,
                      "Let several agents use one GPU; results are marked"),
      parser
          .add_option("--storage-dir", options.storage_directory,
                      "Allow the storage benchmark, in this directory")
          ->option_text("DIR"),
      parser
          .add_option_function<std::string>(
              "--worker-wrapper", choose_wrapper,
              "Start workers under this, such as a profiler; %r is the rank")
          ->option_text("COMMAND"),
      parser
          .add_option("--worker-dir", options.worker_directory,
                      "Where the worker programs are (default: beside this one)")
          ->option_text("DIR"),
      parser
          .add_option("--host-root", options.host_root,
                      "Where the host's sys, proc and dev are mounted")
          ->option_text("DIR"),
      parser.add_flag_callback(
          "--no-telemetry", [&options] { options.sample_telemetry = false; },
          "Do not sample clocks and power during tasks")};
  for (CLI::Option* option : added) {
    option->group(group);
  }
}

AgentOptions finish_agent_options(AgentOptions options) {
  options.worker_directory = options.worker_directory.empty()
                                 ? fs::read_symlink("/proc/self/exe").parent_path()
                                 : fs::absolute(options.worker_directory);
  return options;
}

std::map<std::string, std::string> parse_labels(const std::vector<std::string>& pairs,
                                                const std::string& option) {
  std::map<std::string, std::string> labels;
  for (const std::string& given : pairs) {
    const std::string pair = printable(given);
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || equals == 0) {
      fail(ErrorKind::bad_input, "{} {}: write KEY=VALUE", option, pair);
    }
    if (!labels.emplace(trim(pair.substr(0, equals)), trim(pair.substr(equals + 1))).second) {
      fail(ErrorKind::bad_input, "{} {}: that key is given twice", option, pair);
    }
  }
  return labels;
}

double parse_age_s(const std::string& text, const std::string& option) {
  try {
    // A century, so that it fits a time in milliseconds.
    return std::min(parse_duration_s(text), 100 * 365 * 86400.0);
  } catch (const Error& error) {
    fail(ErrorKind::bad_input, "{}: {}", option, error.what());
  }
}

void log_activity() {
  spdlog::set_level(spdlog::level::info);
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %l: %v");
}

}  // namespace fabricbench
