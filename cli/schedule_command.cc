#include "cli/commands.h"
#include "common/error.h"
#include "common/text.h"
#include "controller/schedule/cron.h"
#include "controller/schedule/timetable.h"
#include "report/text/fleet_listings.h"

namespace fabricbench {
namespace {

struct ScheduleOptions {
  ClientOptions client;
  std::string name;
  std::string job = "nightly";
  std::string cron;
  std::string time_zone = "UTC";
  std::string catch_up = "1h";
  std::vector<std::string> overrides;
  std::vector<std::string> selector;
  std::optional<std::string> host_list;
  bool strict = false;
};

pb::Schedule schedule_from(const ScheduleOptions& options) {
  const Cron checked(options.cron, options.time_zone);
  pb::Schedule schedule;
  schedule.set_name(printable(options.name));
  schedule.set_cron(join(words(options.cron), " "));
  schedule.set_time_zone(options.time_zone);
  schedule.set_catch_up_s(parse_age_s(options.catch_up, "--catch-up"));
  pb::SubmitRequest& request = *schedule.mutable_request() =
      request_for(options.job, options.overrides);
  const auto selector = parse_labels(options.selector, "--selector");
  request.mutable_selector()->insert(selector.begin(), selector.end());
  if (options.host_list) {
    request.set_host_list(printable(*options.host_list));
  }
  request.set_strict(options.strict);
  return schedule;
}

Client controller_of(const ClientOptions& options) {
  if (!options.is_remote()) {
    fail(ErrorKind::bad_input, "a schedule needs a --controller to keep it");
  }
  return Client(options.controller);
}

pb::ScheduleList all_schedules(const ClientOptions& options) {
  return options.is_remote() ? Client(options.controller).schedules()
                             : list_schedules(StoreReader(options.store_path()));
}

}  // namespace

Command schedule_command(CLI::App& program) {
  const auto options = std::make_shared<ScheduleOptions>();
  CLI::App* parser =
      program.add_subcommand("schedule", "Have the controller run a job at set times");
  parser->require_subcommand(1);
  CLI::App* add = parser->add_subcommand("add", "Add a schedule");
  add->add_option("name", options->name, "The schedule's name")->required();
  add_job_argument(*add, options->job, "nightly");
  add->add_option("--cron", options->cron,
                  "Minute, hour, day, month and weekday, or a word such as @daily")
      ->required()
      ->option_text("LINE");
  add->add_option("--time-zone", options->time_zone, "Such as Europe/Berlin (default: UTC)")
      ->option_text("ZONE");
  add->add_option("--catch-up", options->catch_up,
                  "Start a missed run if it is no later than this (default: 1h)")
      ->option_text("AGE");
  add->add_option("--set", options->overrides, "As for run; repeatable")
      ->allow_extra_args(false)
      ->option_text("KEY=VALUE");
  add->add_option("--nodes", options->host_list, "As for run")->option_text("HOSTLIST");
  add->add_option("--selector", options->selector, "As for run; repeatable")
      ->allow_extra_args(false)
      ->option_text("KEY=VALUE");
  add->add_flag("--strict", options->strict, "As for run");
  CLI::App* list = parser->add_subcommand("list", "List the schedules");
  CLI::App* remove = parser->add_subcommand("remove", "Remove a schedule");
  remove->add_option("name", options->name, "The schedule's name")->required();
  for (CLI::App* action : {add, list, remove}) {
    add_client_options(*action, options->client);
  }
  const std::string add_example =
      "  fabricbench schedule add night nightly --cron '30 2 * * *' --time-zone Europe/Berlin";
  parser->footer("Example:\n" + add_example);
  add->footer("Example:\n" + add_example);
  list->footer("Example:\n  fabricbench schedule list");
  remove->footer("Example:\n  fabricbench schedule remove night");
  return {.parser = parser, .run = [add, remove, options] {
            pb::ScheduleList schedules;
            if (add->parsed()) {
              schedules = controller_of(options->client).add_schedule(schedule_from(*options));
            } else if (remove->parsed()) {
              schedules = controller_of(options->client).remove_schedule(options->name);
            } else {
              schedules = all_schedules(options->client);
            }
            print_result(options->client, schedules, [&] { return render_schedules(schedules); });
            return kExitPass;
          }};
}

}  // namespace fabricbench
