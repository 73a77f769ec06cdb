#pragma once

#include "kernels/workloads/training_block.h"

namespace fabricbench {

struct TrainingSetup {
  TransformerShape shape;
  std::int64_t sequence = 0;
  // Sequences for each replica.
  std::int64_t batch = 0;
  std::int64_t tensor_parallel = 1;
  std::int64_t replicas = 1;
  std::int64_t bucket_bytes = 0;
  // Each replica holds one expert, which gets the tokens from its entry to the next. Empty: dense.
  std::vector<std::int64_t> expert_starts;
};

// A step without its collectives shows how long the computing alone takes.
enum class Communication : std::uint8_t { left_out, included };

// One rank's part in training steps. Every block has the same input and the same values in weights
// of its own, so one block's gradients, computed without communication, are the reference for all.
class TrainingRank {
 public:
  // Throws unsupported, on all ranks alike, if it does not fit.
  TrainingRank(Context& context, TrainingSetup setup);

  void forward(Communication communication);
  // Each bucket of gradients starts its all-reduce as soon as it is full.
  void backward(Communication communication);
  void poison() const;
  Mismatches check() const;
  // Call it on every rank, unless something has failed.
  void finish();

  double operations() const {
    return block_.operations() * static_cast<double>(setup_.shape.layers);
  }
  // What one step sums over the replicas.
  std::int64_t reduced_bytes() const {
    return setup_.replicas > 1 ? reduced_elements_ * setup_.shape.layers * 4 : 0;
  }

 private:
  MatrixPool new_pool() const;
  BlockWeights weights_of(std::int64_t layer) const;
  BlockWeights gradients_of(std::int64_t layer) const;
  std::int64_t elements_of(Weight weight) const {
    return block_.rows_of(weight) * setup_.shape.hidden;
  }
  void fill_inputs(const MatrixPool& pool, const TrainingBlock& block, std::int64_t replica) const;
  void compute_reference();
  void connect();
  // Whether the replicas sum that weight's gradients. An expert has no copy to agree with.
  bool is_reduced(Weight weight) const { return weight >= kOut || setup_.expert_starts.empty(); }
  // This rank's tokens by the expert that they go to, and its expert's by the rank that sent them.
  std::vector<Bytes> rows_by_expert(const Matrix& tokens) const;
  std::vector<Bytes> rows_by_sender(const Matrix& at_expert) const;

  Context& context_;
  TrainingSetup setup_;
  std::int64_t share_;
  std::int64_t replica_;
  MatrixPool pool_;
  Multiplier multiplier_;
  TrainingBlock block_;
  // Of one block.
  std::int64_t block_elements_ = 0;
  std::int64_t reduced_elements_ = 0;
  Matrix weights_;
  // Those that are summed over the replicas come first, the last block's at the front.
  Matrix gradients_;
  BlockWeights reference_;
  std::array<double, kWeightCount> typical_gradient_{};
  std::unique_ptr<Communicator> shares_;
  std::unique_ptr<Communicator> replicas_;
  BlockTraffic traffic_;
};

}  // namespace fabricbench
