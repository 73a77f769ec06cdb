// The commands that write one stored run in some form. They exit 0 whatever its verdict.
#include "cli/commands.h"
#include "report/export/exports.h"
#include "report/html/pages.h"

namespace fabricbench {
namespace {

struct OutputOptions {
  ClientOptions client;
  std::string run;
  std::string file;
};

using RunWriter = std::function<void(const pb::Run&, const OutputOptions&)>;

Command output_command(CLI::App* parser, const Formats& formats, const std::string& default_output,
                       const RunWriter& write) {
  const auto options = std::make_shared<OutputOptions>();
  add_run_argument(*parser, "run", options->run)->required();
  add_output_option(*parser, options->file, default_output);
  add_client_options(*parser, options->client, formats);
  return {.parser = parser, .run = [options, write] {
            require_writable(options->file);
            write(fetch_run(options->client, options->run), *options);
            return kExitPass;
          }};
}

}  // namespace

Command report_command(CLI::App& program) {
  CLI::App* parser =
      program.add_subcommand("report", "Write a run as one HTML file that works offline");
  parser->footer("Example:\n  fabricbench report latest --output report.html");
  return output_command(parser, {}, "fabricbench-ID.html",
                        [](const pb::Run& run, const OutputOptions& options) {
                          if (!options.file.empty()) {
                            write_output(options.file, report_page(run, PageHome::file));
                            return;
                          }
                          const std::string file = "fabricbench-" + run.id() + ".html";
                          require_writable(file);
                          write_output(file, report_page(run, PageHome::file));
                          write_output("", file + "\n");
                        });
}

Command export_command(CLI::App& program) {
  CLI::App* parser =
      program.add_subcommand("export", "Write a run for another program, or for a vendor");
  parser->footer(
      "Example:\n  fabricbench export latest --format nccl-tests --output all_reduce.log");
  return output_command(parser, {"csv", "json", "markdown", "junit", "nccl-tests", "table"},
                        "standard output", [](const pb::Run& run, const OutputOptions& options) {
                          write_output(options.file, format_run(run, options.client.format));
                        });
}

Command trace_command(CLI::App& program) {
  CLI::App* parser =
      program.add_subcommand("trace", "Write a run as a timeline that Perfetto opens");
  parser->footer("Example:\n  fabricbench trace latest --output trace.json");
  return output_command(parser, {"json"}, "standard output",
                        [](const pb::Run& run, const OutputOptions& options) {
                          write_output(options.file, run_as_trace(run));
                        });
}

}  // namespace fabricbench
