// Scores the fabric diagnosis, and three published methods, on seeded scenarios.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <mutex>
#include <thread>

#include "tests/scoring/published_methods.h"
#include "tests/scoring/random_scenario.h"

namespace fabricbench {
namespace {

struct Options {
  ScenarioMix mix;
  std::uint32_t first_seed = 1;
  std::uint32_t scenarios = 1000;
  unsigned threads = std::thread::hardware_concurrency();
  bool ours_only = false;
  bool mistakes = false;
  bool timing = false;
};

// By whether the scenario is ambiguous, and by method.
using Scores = std::map<std::pair<bool, std::string>, Score>;

Scores score_all(const Options& options) {
  Scores scores;
  std::mutex mutex;
  std::atomic<std::uint32_t> next = 0;
  const auto work = [&] {
    for (std::uint32_t i = next++; i < options.scenarios; i = next++) {
      const Scenario scenario = random_scenario(options.first_seed + i, options.mix);
      const bool ambiguous = is_ambiguous(scenario);
      const pb::Run run = diagnose(scenario).run;
      std::map<std::string, Answer> answers = {{"fabricbench", answer_of(scenario, run)}};
      if (!options.ours_only) {
        answers.insert({{"all pairs, 93% of best", all_pairs(scenario)},
                        {"two-round retest", two_round_retest(scenario)},
                        {"bisection", bisection(scenario)}});
      }
      const std::scoped_lock lock(mutex);
      for (const auto& [method, answer] : answers) {
        const std::string mistakes = scores[{ambiguous, method}].add(scenario, answer);
        if (options.mistakes && !ambiguous && method == "fabricbench" && !mistakes.empty()) {
          fmt::print("# {}\n{}", mistakes, to_yaml(scenario));
          for (const std::string& line : run.unmeasured()) {
            fmt::print("#   {}\n", line.substr(0, line.find("; try:")));
          }
        }
      }
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < options.threads) {
    threads.emplace_back(work);
  }
  threads.clear();
  return scores;
}

void print_scores(const Scores& scores) {
  fmt::print(
      "| Scenarios | Method | Faults | Rounds, mean | most | Precision | Recall | with "
      "alternatives | in nodes "
      "| Healthy with a finding | Inconclusive |\n|---|---|---|---|---|---|---|---|---|---|---|\n");
  for (const auto& [key, score] : scores) {
    fmt::print(
        "| {} {} | {} | {} | {:.1f} | {} | {:.4f} | {:.4f} | {:.4f} | {:.4f} | {} of {} | {} |\n",
        score.scenarios, key.first ? "ambiguous" : "distinct", key.second, score.planted,
        static_cast<double>(score.total_rounds) / score.scenarios, score.most_rounds,
        score.precision(), score.recall(), static_cast<double>(score.offered) / score.planted,
        static_cast<double>(score.found_in_nodes) / score.planted_in_nodes,
        score.healthy_with_finding, score.healthy, score.inconclusive);
  }
}

void print_timing() {
  fmt::print("| Nodes | Slowest round, s | us per node |\n|---|---|---|\n");
  for (const int nodes : {256, 1024, 4096}) {
    double slowest_s = 0;
    for (std::uint32_t seed = 1; seed <= 10; ++seed) {
      const Scenario scenario = random_scenario(seed, {.fewest_nodes = nodes, .most_nodes = nodes});
      slowest_s = std::max(slowest_s, std::ranges::max(diagnose(scenario).thinking_s));
    }
    fmt::print("| {} | {:.3f} | {:.0f} |\n", nodes, slowest_s, 1e6 * slowest_s / nodes);
  }
}

int score_from_arguments(int argc, char** argv) {
  Options options;
  CLI::App program("Scores the fabric diagnosis on simulated clusters");
  program.add_option("--scenarios", options.scenarios);
  program.add_option("--first-seed", options.first_seed);
  program.add_option("--most-nodes", options.mix.most_nodes)->check(CLI::Range(8, 8192));
  program.add_option("--most-faults", options.mix.most_faults)->check(CLI::Range(0, 100));
  program.add_option("--threads", options.threads)->check(CLI::Range(1, 1024));
  program.add_flag("--topology,!--no-topology", options.mix.with_topology);
  program.add_flag("--ours-only", options.ours_only, "Leave out the published methods");
  program.add_flag("--mistakes", options.mistakes, "Print each scenario that went wrong");
  program.add_flag("--timing", options.timing, "Time planning and inference instead");
  CLI11_PARSE(program, argc, argv);
  options.timing ? print_timing() : print_scores(score_all(options));
  return 0;
}

}  // namespace
}  // namespace fabricbench

int main(int argc, char** argv) {
  try {
    return fabricbench::score_from_arguments(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
