#include "kernels/workloads/training_block.h"

namespace fabricbench {

TrainingBlock::TrainingBlock(const TransformerShape& shape, const Sizes& sizes, MatrixPool& pool,
                             Multiplier& multiplier)
    : shape_(shape),
      sizes_(sizes),
      multiplier_(multiplier),
      attentions_(sizes.batch * shape.kv_heads / sizes.tensor_parallel),
      mlp_tokens_(sizes.expert_tokens.value_or(tokens())) {
  const auto make = [&](std::initializer_list<Matrix*> matrices, std::int64_t rows,
                        std::int64_t columns) {
    for (Matrix* matrix : matrices) {
      *matrix = pool.make(shape.dtype, rows, columns);
    }
  };
  make({&input, &input_gradient_, &output, &output_gradient, &middle_, &middle_gradient_}, tokens(),
       shape.hidden);
  make({&qkv_, &qkv_gradient_}, tokens(), rows_of(kQkv));
  make({&attended_, &attended_gradient_}, tokens(), rows_of(kOut));
  make({&wide_, &wide_gradient_}, mlp_tokens_, rows_of(kUp));
  make({&scores_}, shape.group * attentions_ * sizes.sequence, sizes.sequence);
  make({&scores_gradient_}, attentions_ * sizes.sequence, sizes.sequence);
  if (sizes.expert_tokens) {
    make({&mlp_input_, &mlp_input_gradient_, &mlp_output_, &mlp_output_gradient_}, mlp_tokens_,
         shape.hidden);
  } else {
    std::tie(mlp_input_, mlp_input_gradient_, mlp_output_, mlp_output_gradient_) =
        std::tie(middle_, middle_gradient_, output, output_gradient);
  }
}

std::int64_t TrainingBlock::rows_of(Weight weight) const {
  const std::int64_t attention_rows =
      weight == kOut ? shape_.hidden : shape_.kv_heads * (shape_.group + 2) * shape_.head_size;
  return (weight == kUp || weight == kDown ? shape_.ffn : attention_rows) / sizes_.tensor_parallel;
}

double TrainingBlock::operations() const {
  const auto weights = static_cast<double>(
      (rows_of(kDown) + rows_of(kUp) + rows_of(kOut) + rows_of(kQkv)) * shape_.hidden);
  return 6 * static_cast<double>(tokens()) *
         (weights + static_cast<double>(2 * sizes_.sequence * rows_of(kOut)));
}

Matrix TrainingBlock::head_part(const Matrix& whole, std::int64_t index) const {
  const std::int64_t width = whole.layout.row_stride;
  return whole.at(index * shape_.head_size)
      .with_strides(sizes_.batch * width, width * sizes_.batch / attentions_);
}

Matrix TrainingBlock::scores_of(std::int64_t member) const {
  const std::int64_t square = sizes_.sequence * sizes_.sequence;
  return scores_.at(member * attentions_ * square).with_strides(sizes_.sequence, square);
}

void TrainingBlock::forward(const BlockWeights& weights, const BlockTraffic& traffic) {
  const std::int64_t hidden = shape_.hidden;
  const std::int64_t length = sizes_.sequence;
  const std::int64_t head = shape_.head_size;
  multiplier_.multiply({{tokens(), rows_of(kQkv), hidden}, unit_scale(hidden)}, input,
                       weights[kQkv].transposed(), qkv_);
  for (std::int64_t member = 0; member < shape_.group; ++member) {
    multiplier_.multiply({{length, length, head}, unit_scale(head), attentions_},
                         head_part(qkv_, member), head_part(qkv_, shape_.group).transposed(),
                         scores_of(member));
    multiplier_.multiply({{length, head, length}, unit_scale(length), attentions_},
                         scores_of(member), head_part(qkv_, shape_.group + 1),
                         head_part(attended_, member));
  }
  multiplier_.multiply({{tokens(), hidden, rows_of(kOut)}, unit_scale(hidden)}, attended_,
                       weights[kOut], middle_);
  traffic.sum_over_shares(middle_);
  if (traffic.dispatch) {
    traffic.dispatch(middle_, mlp_input_);
  }
  multiplier_.multiply({{mlp_tokens_, rows_of(kUp), hidden}, unit_scale(hidden)}, mlp_input_,
                       weights[kUp].transposed(), wide_);
  multiplier_.multiply({{mlp_tokens_, hidden, rows_of(kDown)}, unit_scale(shape_.ffn)}, wide_,
                       weights[kDown], mlp_output_);
  if (traffic.combine) {
    traffic.combine(mlp_output_, output);
  }
  traffic.sum_over_shares(output);
}

void TrainingBlock::backward(const BlockWeights& weights, const BlockWeights& gradients,
                             const BlockTraffic& traffic, const GradientRule& rule) {
  const std::int64_t hidden = shape_.hidden;
  // A weight's gradient sums, over the tokens, its wide side times its side of `hidden` values.
  const auto differentiate = [&](Weight weight, double scale, const Matrix& wide,
                                 const Matrix& narrow) {
    const bool in_mlp = weight == kUp || weight == kDown;
    const std::int64_t first = in_mlp ? rule.first_token : 0;
    multiplier_.multiply(
        {{rows_of(weight), hidden, in_mlp ? rule.tokens.value_or(mlp_tokens_) : tokens()},
         scale * rule.scale,
         1,
         rule.accumulate},
        wide.at(first * rows_of(weight)).transposed(), narrow.at(first * hidden),
        gradients.at(weight));
  };
  if (traffic.dispatch) {
    traffic.dispatch(output_gradient, mlp_output_gradient_);
  }
  differentiate(kDown, unit_scale(shape_.ffn), wide_, mlp_output_gradient_);
  multiplier_.multiply({{mlp_tokens_, rows_of(kDown), hidden}, unit_scale(shape_.ffn)},
                       mlp_output_gradient_, weights[kDown].transposed(), wide_gradient_);
  differentiate(kUp, unit_scale(hidden), wide_gradient_, mlp_input_);
  multiplier_.multiply({{mlp_tokens_, hidden, rows_of(kUp)}, unit_scale(hidden)}, wide_gradient_,
                       weights[kUp], mlp_input_gradient_);
  if (traffic.combine) {
    traffic.combine(mlp_input_gradient_, middle_gradient_);
  }
  traffic.sum_over_shares(middle_gradient_);

  differentiate(kOut, unit_scale(hidden), attended_, middle_gradient_);
  multiplier_.multiply({{tokens(), rows_of(kOut), hidden}, unit_scale(hidden)}, middle_gradient_,
                       weights[kOut].transposed(), attended_gradient_);
  backward_attention();
  differentiate(kQkv, unit_scale(hidden), qkv_gradient_, input);
  multiplier_.multiply({{tokens(), hidden, rows_of(kQkv)}, unit_scale(hidden)}, qkv_gradient_,
                       weights[kQkv], input_gradient_);
  traffic.sum_over_shares(input_gradient_);
}

void TrainingBlock::backward_attention() {
  const std::int64_t length = sizes_.sequence;
  const std::int64_t head = shape_.head_size;
  const std::int64_t keys = shape_.group;
  const std::int64_t values = shape_.group + 1;
  const Matrix scores_gradient = scores_gradient_.with_strides(length, length * length);
  for (std::int64_t member = 0; member < shape_.group; ++member) {
    // The members of a group share their keys and values, whose gradients add up.
    const bool adds = member > 0;
    const Matrix incoming = head_part(attended_gradient_, member);
    multiplier_.multiply({{length, length, head}, unit_scale(length), attentions_}, incoming,
                         head_part(qkv_, values).transposed(), scores_gradient);
    multiplier_.multiply({{length, head, length}, unit_scale(length), attentions_, adds},
                         scores_of(member).transposed(), incoming,
                         head_part(qkv_gradient_, values));
    multiplier_.multiply({{length, head, length}, unit_scale(head), attentions_}, scores_gradient,
                         head_part(qkv_, keys), head_part(qkv_gradient_, member));
    multiplier_.multiply({{length, head, length}, unit_scale(head), attentions_, adds},
                         scores_gradient.transposed(), head_part(qkv_, member),
                         head_part(qkv_gradient_, keys));
  }
}

}  // namespace fabricbench
