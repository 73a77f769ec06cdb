#include "kernels/custom/custom_benchmark.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "domain/params.h"
#include "kernels/custom/metric_lines.h"
#include "kernels/custom/program.h"

namespace fabricbench {
namespace {

// As in Automake's and CTest's conventions.
constexpr int kExitUnsupported = 77;

// One that is free now, which is the best that can be done for a program that binds it itself.
int free_port() {
  const FileDescriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket.get(), generic, size) != 0 ||
      ::getsockname(socket.get(), generic, &size) != 0) {
    fail(ErrorKind::failed, "cannot find a free port: {}", errno_text());
  }
  return ntohs(address.sin_port);
}

// Where a process stands among those of its program.
struct WorldPlace {
  size_t rank = 0;
  size_t world_size = 1;
  size_t local_rank = 0;
  size_t local_world_size = 1;
  size_t node_index = 0;
  std::string master_address = "127.0.0.1";
  std::string master_port;
  std::vector<std::string> visible_gpus;
};

// A world of one, which sees only its own GPUs.
WorldPlace place_alone(const Context& context) {
  WorldPlace place{.master_port = std::to_string(free_port())};
  for (const pb::Gpu& gpu : context.launch().gpus()) {
    place.visible_gpus.push_back(gpu.uuid());
  }
  return place;
}

// Every rank offers an address and a port, and rank 0's are taken.
WorldPlace place_among_ranks(Context& context, const pb::Rank& own) {
  WorldPlace place = place_alone(context);
  const auto master =
      words(context.gather(context.launch().address() + " " + place.master_port).front());
  place.master_address = master.at(0);
  place.master_port = master.at(1);
  place.rank = own.rank();
  place.world_size = context.task().ranks_size();

  std::vector<std::string> gpus_of_local_ranks;
  std::set<std::string> earlier_nodes;
  for (const pb::Rank& rank : context.task().ranks()) {
    if (rank.rank() == own.rank()) {
      place.local_rank = gpus_of_local_ranks.size();
    }
    if (rank.node() == own.node()) {
      gpus_of_local_ranks.push_back(rank.gpu_uuid());
    } else if (rank.rank() < own.rank()) {
      earlier_nodes.insert(rank.node());
    }
  }
  place.local_world_size = gpus_of_local_ranks.size();
  place.node_index = earlier_nodes.size();
  if (own.has_gpu_uuid()) {
    place.visible_gpus = gpus_of_local_ranks;
  }
  return place;
}

// As torchrun sets them.
std::map<std::string, std::string> rank_variables(Context& context, const pb::BenchmarkSpec& spec) {
  const pb::Rank& own = context.task().ranks(static_cast<int>(context.launch().rank()));
  const WorldPlace place =
      spec.spans_nodes() ? place_among_ranks(context, own) : place_alone(context);
  std::map<std::string, std::string> variables = {
      {"RANK", std::to_string(place.rank)},
      {"WORLD_SIZE", std::to_string(place.world_size)},
      {"LOCAL_RANK", std::to_string(place.local_rank)},
      {"LOCAL_WORLD_SIZE", std::to_string(place.local_world_size)},
      {"GROUP_RANK", std::to_string(place.node_index)},
      {"MASTER_ADDR", place.master_address},
      {"MASTER_PORT", place.master_port},
      {"FABRICBENCH_NODE", own.node()},
      {"FABRICBENCH_DEVICE", own.device()},
      {"FABRICBENCH_SEED", std::to_string(context.task().seed())}};
  if (!context.launch().gpus().empty()) {
    variables["CUDA_VISIBLE_DEVICES"] = join(place.visible_gpus, ",");
  }
  return variables;
}

// The controller has checked it too, but a node does not rely on that for what enters a command.
std::string argument_for(const pb::BenchmarkSpec& spec, const std::string& key,
                         const pb::Value& value) {
  const auto param = std::ranges::find_if(spec.params(), [&](const pb::ParamSpec& known) {
    return known.name() == key || known.name() == param_name(key);
  });
  const double number = value.has_integer() ? static_cast<double>(value.integer()) : value.number();
  const bool is_known = param != spec.params().end();
  if (is_known && param->type() == pb::PARAM_TYPE_CHOICE &&
      std::ranges::count(param->choices(), value.text()) > 0) {
    return value.text();
  }
  if (is_known && param->type() == pb::PARAM_TYPE_FLAG) {
    return value.flag() ? "true" : "false";
  }
  if (!is_known || param->type() == pb::PARAM_TYPE_CHOICE || std::isnan(number) ||
      number < param->minimum() || number > param->maximum()) {
    fail(ErrorKind::failed, "this node's {} does not allow that {}", spec.name(), printable(key));
  }
  return value.has_integer() ? std::to_string(value.integer()) : fmt::format("{}", number);
}

void run_custom(const pb::CustomBenchmark& custom, Context& context, const Params& params) {
  const pb::BenchmarkSpec& spec = custom.spec();
  MetricLines lines(spec);
  ProgramRun run{.variables = rank_variables(context, spec),
                 .time_limit_s = std::min(custom.timeout_s(), params.at("time_limit_s").number()),
                 .on_output = [&](std::string_view bytes) { lines.feed(bytes); }};
  std::map<std::string, std::string> placeholders;
  for (const auto& [key, value] : params) {
    const std::string argument = argument_for(spec, key, value);
    placeholders["{" + param_name(key) + "}"] = argument;
    run.variables["FABRICBENCH_PARAM_" + absl::AsciiStrToUpper(param_name(key))] = argument;
  }
  for (const std::string& argument : custom.command()) {
    run.command.push_back(absl::StrReplaceAll(argument, placeholders));
  }
  const std::int64_t started_unix_ms = now_unix_ms();
  int status = -1;
  std::exception_ptr failure;
  try {
    status = run_program(run);
    lines.finish();
  } catch (const Error&) {
    status = -1;
    failure = std::current_exception();
  }
  std::vector<pb::Point> points = lines.take_points();
  for (pb::Point& point : points) {
    // A program that failed is believed only where it reports wrong data.
    if (status != 0 && point.wrong() == 0) {
      continue;
    }
    if (point.wrong() > 0) {
      pb::WrongData& wrong = *point.add_wrong_data();
      wrong.set_rank(context.launch().rank());
      wrong.set_elements(point.wrong());
    }
    point.set_started_unix_ms(started_unix_ms);
    point.set_finished_unix_ms(now_unix_ms());
    context.report(std::move(point));
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
  if (status != 0) {
    fail(status == kExitUnsupported && !spec.spans_nodes() ? ErrorKind::unsupported
                                                           : ErrorKind::failed,
         "the program exited with status {}", status);
  }
  // In a distributed program it is often the first rank alone that prints.
  if (points.empty() && (!spec.spans_nodes() || context.launch().rank() == 0)) {
    fail(ErrorKind::failed, "the program printed no line of JSON with a metric");
  }
}

}  // namespace

Benchmark custom_benchmark(const pb::CustomBenchmark& custom) {
  return {.spec = custom.spec(),
          .run_case = [custom](Context& context,
                               const Params& params) { run_custom(custom, context, params); },
          .needs_device = false};
}

}  // namespace fabricbench
