#include <numeric>

#include "common/units.h"
#include "kernels/backends/cpu/cpu_device.h"
#include "kernels/load_test/openai.h"
#include "kernels/load_test/tally.h"
#include "kernels/workloads/training_block.h"
#include "tests/support/errors.h"

namespace fabricbench {
namespace {

std::span<float> floats_of(const Matrix& matrix, std::int64_t elements) {
  return {reinterpret_cast<float*>(matrix.data), static_cast<size_t>(elements)};
}

// The loss is the output times its given gradient, so each weight's gradient is the loss's slope.
TEST(TrainingBlock, GradientsAreTheSlopesOfTheLoss) {
  const auto device = make_cpu_device(kMiB, 1);
  MatrixPool pool(*device, [](std::uint64_t) {});
  Multiplier multiplier(*device, AlgorithmChoice::first_that_runs);
  const TransformerShape shape{
      .layers = 1, .hidden = 12, .kv_heads = 2, .group = 2, .head_size = 3, .ffn = 10};
  TrainingBlock block(shape, {.sequence = 5, .batch = 3}, pool, multiplier);
  const std::int64_t outputs = block.tokens() * shape.hidden;
  pool.randomize(block.input, outputs, scramble(7));
  pool.randomize(block.output_gradient, outputs, scramble(8));
  BlockWeights weights;
  BlockWeights gradients;
  for (const Weight weight : {kDown, kUp, kOut, kQkv}) {
    weights.at(weight) = pool.make(Dtype::fp32, block.rows_of(weight), shape.hidden);
    gradients.at(weight) = pool.make(Dtype::fp32, block.rows_of(weight), shape.hidden);
    pool.randomize(weights.at(weight), block.rows_of(weight) * shape.hidden, scramble(weight + 1));
  }
  const auto loss = [&] {
    block.forward(weights, {});
    const auto output = floats_of(block.output, outputs);
    return std::inner_product(output.begin(), output.end(),
                              floats_of(block.output_gradient, outputs).begin(), 0.0);
  };
  loss();
  block.backward(weights, gradients, {});
  for (const Weight weight : {kDown, kUp, kOut, kQkv}) {
    const std::int64_t elements = block.rows_of(weight) * shape.hidden;
    for (std::int64_t i = 0; i < elements; ++i) {
      float& value = floats_of(weights.at(weight), elements)[i];
      value += 0.25F;
      const double above = loss();
      value -= 0.5F;
      const double slope = (above - loss()) / 0.5;
      value += 0.25F;
      ASSERT_NEAR(floats_of(gradients.at(weight), elements)[i], slope, 1e-3)
          << int{weight} << " " << i;
    }
  }
}

TEST(LoadTally, MergedPercentilesAreThoseOfAllValues) {
  LoadTestRecord all;
  for (int generator = 0; generator < 2; ++generator) {
    LoadTestRecord own{.stages = {{}}};
    for (int i = 1; i <= 500; ++i) {
      own.stages[0].latency.add(100.0 * ((500 * generator) + i));
    }
    all.merge(LoadTestRecord::parse(own.serialize()));
  }
  EXPECT_NEAR(all.stages[0].latency.quantile_us(0.5), 50'000, 250);
  EXPECT_NEAR(all.stages[0].latency.quantile_us(0.99), 99'000, 500);
}

TEST(TokenStream, CountsEventsWithTextHoweverTheBytesAreCut) {
  const std::string events = R"(data: {"choices":[{"delta":{"role":"assistant","content":""}}]})"
                             "\r\n\r\n: ping\n\n"
                             R"(data: {"choices":[{"delta":{"content":"a"}}]})"
                             "\n\n"
                             R"(data:{"choices":[{"text":"b"}]})"
                             "\n\n";
  TokenStream stream;
  for (const char byte : events) {
    stream.feed({&byte, 1});
  }
  EXPECT_EQ(stream.tokens(), 2);
  EXPECT_EQ(stream.problem(), "the stream was cut off");
  stream.feed(R"(data: {"choices":[],"usage":{"completion_tokens":3}})"
              "\n\ndata: [DONE]\n\n");
  EXPECT_EQ(stream.tokens(), 3);
  EXPECT_EQ(stream.problem(), std::nullopt);
}

}  // namespace
}  // namespace fabricbench
