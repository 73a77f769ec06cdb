#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/options.h"
#include "cli/session.h"

namespace fabricbench {

struct Command {
  CLI::App* parser;
  // Called after parsing, if this is the command that was given. Returns the exit code.
  std::function<int()> run;
};

Command agent_command(CLI::App& program);
Command audit_command(CLI::App& program);
Command backup_command(CLI::App& program);
Command baseline_command(CLI::App& program);
Command benchmarks_command(CLI::App& program);
Command cancel_command(CLI::App& program);
Command certs_command(CLI::App& program);
Command controller_command(CLI::App& program);
Command history_command(CLI::App& program);
Command import_command(CLI::App& program);
Command nodes_command(CLI::App& program);
Command prune_command(CLI::App& program);
Command rerun_command(CLI::App& program);
Command run_command(CLI::App& program);
Command runs_command(CLI::App& program);
Command show_command(CLI::App& program);
Command simulate_command(CLI::App& program);
Command topology_command(CLI::App& program);

Command catalog_command(CLI::App& program);
Command cost_command(CLI::App& program);
Command network_command(CLI::App& program);
Command predict_command(CLI::App& program);
Command roofline_command(CLI::App& program);

void add_security_options(CLI::App& parser, Endpoint& endpoint);
void add_format_option(CLI::App& parser, ClientOptions& options);
void add_topology_option(CLI::App& parser, std::string& file);
// --controller, --db, --format and the security options.
void add_client_options(CLI::App& parser, ClientOptions& options);
// What `agent` and the local agents of `run` both take.
void add_agent_options(CLI::App& parser, AgentOptions& options, const std::string& group);
// Fills in what the parser could not: the workers' directory defaults to the program's own.
AgentOptions finish_agent_options(AgentOptions options);

// KEY=VALUE pairs. Throws bad_input, naming `option`.
std::map<std::string, std::string> parse_labels(const std::vector<std::string>& pairs,
                                                const std::string& option);
// From now back to a time such as "90d". Throws bad_input, naming `option`.
double parse_age_s(const std::string& text, const std::string& option);
// Logs what a long-lived process does, not only its warnings.
void log_activity();

}  // namespace fabricbench
