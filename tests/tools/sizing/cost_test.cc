#include "tests/support/errors.h"
#include "tools/sizing/decision.h"

namespace fabricbench::sizing {
namespace {

constexpr double kTwoYearsH = 2 * 8766;

pb::CostComparison costs_of(const std::string& systems, const std::string& rest = "",
                            const std::string& utilisation = "50%") {
  return compare_costs(
      parse_cost_study("cost.yaml",
                       fmt::format("years: 2\nutilisation: {}\nelectricity_per_kwh: 0.1\npue: 1.5\n"
                                   "idle_power: 20%\nsystems: [{}]\n{}",
                                   utilisation, systems, rest)),
      [](const std::string&) { return pb::Run(); });
}

// One that is cheap, one that is frugal, and one that is neither.
constexpr const char* kThreeSystems =
    "{name: cheap, gpus: 8, tokens_per_s: 1000, rent_per_gpu_hour: 1, node_power_w: 8000},"
    "{name: frugal, gpus: 8, tokens_per_s: 1000, rent_per_gpu_hour: 1.25, node_power_w: 4000},"
    "{name: neither, gpus: 8, tokens_per_s: 1000, rent_per_gpu_hour: 2, node_power_w: 8000}";

TEST(Cost, OwningRentingAndTheirBreakEvenAgreeWithArithmetic) {
  const std::string system =
      "{name: a, gpus: 12, tokens_per_s: 1000, node_price: 100000, node_power_w: 10000, "
      "upkeep_per_year: 5%, rent_per_gpu_hour: 3}";
  const pb::CostComparison costs = costs_of(system);
  const pb::CostOption& own = costs.options(0);
  // Two whole nodes, at 60% of their power on average.
  const double energy = 30 * 0.6 * kTwoYearsH * 0.1;
  const double rent = 12 * 3 * kTwoYearsH * 0.5;
  EXPECT_EQ(costs.choice(), "a (own)");
  EXPECT_NEAR(own.total_cost(), 200000 + 20000 + energy, 1e-6);
  EXPECT_NEAR(own.cost_per_million_tokens(), own.total_cost() / (kTwoYearsH * 1.8), 1e-9);
  EXPECT_NEAR(costs.options(1).total_cost(), rent, 1e-6);
  EXPECT_NEAR(costs.break_even(0).months(), 24 * 200000 / (rent - 20000 - energy), 1e-9);
  const auto even =
      costs_of(system, "", fmt::format("{}%", 100 * costs.break_even(0).utilisation()));
  EXPECT_NEAR(even.options(0).total_cost(), even.options(1).total_cost(), 1e-3);
}

TEST(Cost, AgainstAReservedRentOwningCanWinOnlyWhenLittleUsed) {
  const std::string system =
      "{name: a, gpus: 8, node_price: 270000, node_power_w: 5000, rent_per_gpu_hour: 2, reserved: "
      "true}";
  const pb::BreakEven even = costs_of(system).break_even(0);
  EXPECT_FALSE(even.has_utilisation());
  const auto costs = costs_of(system, "", fmt::format("{}%", 100 * even.below_utilisation()));
  EXPECT_NEAR(costs.options(0).total_cost(), costs.options(1).total_cost(), 1e-3);
}

TEST(Cost, ATrainingRunCostsItsHours) {
  const auto costs =
      costs_of("{name: a, hardware: {accelerator: H100}, rent_per_gpu_hour: 2}",
               "model: llama3-8b\ntraining: {gpus: 16, batch: 16, sharding: full, tokens: 1e11}");
  const pb::CostOption& option = costs.options(0);
  EXPECT_NEAR(option.cost_per_training_run(), option.time_to_train_days() * 24 * 16 * 2, 1e-6);
}

TEST(Cost, RequirementsComeBeforeTheFrontAndTheFrontBeforeWeights) {
  const auto plain = costs_of(kThreeSystems);
  EXPECT_EQ(plain.choice(), "cheap (rent)");
  EXPECT_TRUE(plain.options(1).on_pareto_front());
  EXPECT_FALSE(plain.options(2).on_pareto_front());

  const auto weighted = costs_of(kThreeSystems, "weights: {cost: 1, power: 1}");
  EXPECT_EQ(weighted.choice(), "frugal (rent)");
  EXPECT_DOUBLE_EQ(weighted.options(0).score(), 0.9);
  EXPECT_EQ(weighted.weights().at("power"), 0.5);

  const auto capped = costs_of(kThreeSystems, "requirements: {max_power_kw: 10}");
  EXPECT_EQ(capped.choice(), "frugal (rent)");
  EXPECT_THAT(capped.options(1).unmet(), ElementsAre("max_power_kw is 10, and it has 12"));
  EXPECT_FALSE(capped.options(1).on_pareto_front());
  EXPECT_FALSE(costs_of(kThreeSystems, "requirements: {max_days_to_train: 9}").has_choice());
}

TEST(Cost, SensitivityFindsWhereTheChoiceTurns) {
  const auto costs = costs_of(kThreeSystems);
  const auto entry = [&](const std::string& input) {
    return *std::ranges::find(costs.sensitivity(), input, &pb::CostSensitivity::input);
  };
  EXPECT_NEAR(entry("cheap.rent_per_gpu_hour").high(), 1.25, 1e-5);
  EXPECT_EQ(entry("cheap.rent_per_gpu_hour").choice_above(), "frugal (rent)");
  EXPECT_FALSE(entry("cheap.rent_per_gpu_hour").has_low());
  EXPECT_NEAR(entry("cheap.tokens_per_s").low(), 800, 1e-2);
  EXPECT_NEAR(entry("neither.rent_per_gpu_hour").low(), 1, 1e-5);
  EXPECT_FALSE(entry("years").has_low() || entry("years").has_high());
}

TEST(Cost, NoPriceIsMadeUpAndNoNumberIsGuessedAt) {
  EXPECT_THAT(refusal([] { costs_of("{name: a, gpus: 8}"); }), HasSubstr("no price is built in"));
  EXPECT_THAT(refusal([] { costs_of(kThreeSystems, "", "0.7"); }), HasSubstr("70% or 0.7%"));
  EXPECT_THAT(refusal([] { costs_of("{name: a, gpus: 8, node_price: 250.000}"); }),
              HasSubstr("ambiguous"));
  EXPECT_THAT(refusal([] { costs_of("{name: a, gpus: 8, node_price: 9}"); }),
              HasSubstr("needs node_power_w"));
  EXPECT_THAT(refusal([] { costs_of(kThreeSystems, "weights: {latency: 1}"); }),
              HasSubstr("latency has a weight"));
}

}  // namespace
}  // namespace fabricbench::sizing
