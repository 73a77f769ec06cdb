#pragma once

#include <array>

#include "kernels/workloads/transformer.h"

namespace fabricbench {

// In the order in which their gradients are finished. Each has `hidden` columns, so that a
// tensor-parallel rank's share is a run of rows.
enum Weight : std::uint8_t { kDown, kUp, kOut, kQkv, kWeightCount };
using BlockWeights = std::array<Matrix, kWeightCount>;

// What a block asks of other ranks. By default there are none.
struct BlockTraffic {
  // Sums partial results over the tensor-parallel ranks, in place.
  std::function<void(const Matrix&)> sum_over_shares = [](const Matrix&) {};
  // With experts: takes tokens to them, and back.
  std::function<void(const Matrix& tokens, const Matrix& at_expert)> dispatch;
  std::function<void(const Matrix& at_expert, const Matrix& tokens)> combine;
};

struct GradientRule {
  double scale = 1;
  bool accumulate = false;
  // Only these of the MLP's tokens count toward its gradients; by default all.
  std::int64_t first_token = 0;
  std::optional<std::int64_t> tokens;
};

// One rank's share of a transformer block's products, forward and backward, with the activations.
// Tokens are ordered by position and then by sequence, which makes attention one strided batch.
class TrainingBlock {
 public:
  struct Sizes {
    std::int64_t sequence = 0;
    std::int64_t batch = 0;
    std::int64_t tensor_parallel = 1;
    // How many tokens come to this rank's expert; absent for a dense block.
    std::optional<std::int64_t> expert_tokens;
  };

  TrainingBlock(const TransformerShape& shape, const Sizes& sizes, MatrixPool& pool,
                Multiplier& multiplier);

  std::int64_t tokens() const { return sizes_.sequence * sizes_.batch; }
  std::int64_t rows_of(Weight weight) const;
  // Forward and backward, for its share of tokens().
  double operations() const;

  void forward(const BlockWeights& weights, const BlockTraffic& traffic);
  // The gradients are fp32.
  void backward(const BlockWeights& weights, const BlockWeights& gradients,
                const BlockTraffic& traffic, const GradientRule& rule = {});

  // The caller fills the first two. Each has tokens() rows of `hidden`.
  Matrix input;
  Matrix output_gradient;
  Matrix output;

 private:
  // Part `index` of each key-value head's columns, as a batch over sequences and those heads.
  Matrix head_part(const Matrix& whole, std::int64_t index) const;
  Matrix scores_of(std::int64_t member) const;
  void backward_attention();

  TransformerShape shape_;
  Sizes sizes_;
  Multiplier& multiplier_;
  std::int64_t attentions_;
  std::int64_t mlp_tokens_;
  // Each is followed by its gradient.
  Matrix qkv_, qkv_gradient_;
  Matrix scores_, scores_gradient_;
  Matrix attended_, attended_gradient_;
  Matrix middle_, middle_gradient_;
  Matrix wide_, wide_gradient_;
  Matrix input_gradient_;
  // The MLP's own ends, which in a dense block are the block's.
  Matrix mlp_input_, mlp_input_gradient_;
  Matrix mlp_output_, mlp_output_gradient_;
};

}  // namespace fabricbench
