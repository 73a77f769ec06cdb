#include "agent/inventory/inventory.h"
#include "cli/commands.h"
#include "cli/session/one_shot.h"
#include "common/error.h"
#include "common/host_list.h"
#include "domain/job/request.h"
#include "domain/topology/topology.h"
#include "kernels/registry/registry.h"
#include "report/html/pages.h"

namespace fabricbench {
namespace {

struct OnceOptions {
  OneShot job;
  ClientOptions output;
  std::string target;
  std::vector<std::string> overrides;
  std::vector<std::string> labels;
  std::string host_list;
  std::string wait = "5m";
  std::string topology;
  std::string report;
};

int run_once(OnceOptions options) {
  OneShot& job = options.job;
  job.nodes =
      options.host_list.empty() ? std::vector<std::string>{} : expand_host_list(options.host_list);
  if (job.nodes.empty() == (job.count == 0) ||
      job.index >= std::max<size_t>(job.count, job.nodes.size())) {
    fail(ErrorKind::bad_input,
         "give either --nodes or --count, and an --index that is less than their number");
  }
  // As the batch system names it.
  if (job.agent.name.empty()) {
    job.agent.name = job.nodes.empty() ? default_node_name() : job.nodes[job.index];
  }
  job.agent = finish_agent_options(job.agent);
  job.agent.labels = parse_labels(options.labels, "--label");
  job.wait_s = parse_age_s(options.wait, "--wait");
  job.controller.catalog = built_in_catalog();
  const bool strict = job.request.strict();
  job.request = request_for(options.target, options.overrides);
  job.request.set_strict(strict);
  resolve_job(job.request, catalog_with(job.agent.config));
  if (!options.topology.empty()) {
    job.controller.topology = read_topology(options.topology);
  }
  std::optional<pb::Run> run = take_part_in(job);
  if (!run) {
    return kExitPass;
  }
  const std::string page = options.report.empty() ? "" : report_page(*run, PageHome::file);
  const int exit_code = print_run(options.output, std::move(*run));
  write_output(options.report, page);
  return exit_code;
}

}  // namespace

Command once_command(CLI::App& program) {
  const auto options = std::make_shared<OnceOptions>();
  OneShot& job = options->job;
  CLI::App* parser = program.add_subcommand(
      "once", "Run one job on the nodes of a batch job, with no standing controller");
  parser->add_option("what", options->target, "SUITE, BENCHMARK or JOB.yaml (default: quick)")
      ->option_text(" ");
  parser
      ->add_option("--head", job.agent.controller.address,
                   "The first node, where the controller runs")
      ->required()
      ->option_text("HOST:PORT");
  parser->add_option("--index", job.index, "This node's number; the first has 0")
      ->required()
      ->option_text("N");
  parser->add_option("--nodes", options->host_list, "The nodes, in the order of their numbers")
      ->option_text("HOSTLIST");
  parser->add_option("--count", job.count, "How many there are, if their names are not known")
      ->check(CLI::Range(1U, 65536U))
      ->option_text("N");
  parser->add_option("--wait", options->wait, "How long to wait for them (default: 5m)")
      ->option_text("TIME");
  parser
      ->add_option("--credentials", job.agent.controller.credentials_directory,
                   "Holds controller, agent and operator, as 'certs' makes them")
      ->type_name("DIR");
  parser->add_flag("--insecure", job.agent.controller.insecure,
                   "Use TCP with no encryption or authentication");
  parser->add_option("--set", options->overrides, "As for run; repeatable")
      ->allow_extra_args(false)
      ->option_text("KEY=VALUE");
  parser->add_flag_callback("--strict", [&job] { job.request.set_strict(true); }, "As for run");
  parser
      ->add_option("--db", job.controller.store,
                   "Keep the results here, on the first node (default: nowhere)")
      ->type_name("FILE");
  parser->add_option("--report", options->report, "Also write the HTML report")->type_name("FILE");
  add_topology_option(*parser, options->topology);
  add_format_option(*parser, options->output, formats_with_junit());
  add_alert_options(*parser, job.controller.webhook, job.controller.quarantine);
  add_node_options(*parser, job.agent, options->labels);
  add_agent_options(*parser, job.agent, "Options");
  parser->footer(
      "Every node runs the same command. The first prints the run, and exits with its verdict.\n\n"
      "Example:\n  fabricbench once fabric --head n1:7471 --nodes 'n[1-8]' --index $SLURM_NODEID "
      "--credentials certs");
  return {.parser = parser, .run = [options] { return run_once(*options); }};
}

}  // namespace fabricbench
