#include "kernels/workloads/training_rank.h"

#include <numeric>

namespace fabricbench {
namespace {

// Replicas take turns at this many batches, which bounds the work of the reference.
constexpr std::int64_t kDistinctBatches = 4;
constexpr std::array kAllWeights = {kDown, kUp, kOut, kQkv};

// The largest root mean square among a few runs of the elements.
double typical_size(Device& device, const Matrix& matrix, std::int64_t elements) {
  constexpr std::int64_t kPlaces = 16;
  std::vector<float> run(std::min<std::int64_t>(elements, 256));
  double largest = 0;
  for (std::int64_t place = 0; place < kPlaces; ++place) {
    device.copy(
        std::as_writable_bytes(std::span(run)),
        matrix.at((elements - std::ssize(run)) * place / (kPlaces - 1)).bytes(std::ssize(run)));
    device.synchronize();
    largest =
        std::max(largest, std::sqrt(std::inner_product(run.begin(), run.end(), run.begin(), 0.0) /
                                    static_cast<double>(run.size())));
  }
  return largest;
}

std::optional<std::int64_t> tokens_of_expert(const TrainingSetup& setup, std::int64_t expert,
                                             std::int64_t senders) {
  return setup.expert_starts.empty() ? std::nullopt
                                     : std::optional(senders * (setup.expert_starts[expert + 1] -
                                                                setup.expert_starts[expert]));
}

}  // namespace

TrainingRank::TrainingRank(Context& context, TrainingSetup setup)
    : context_(context),
      setup_(std::move(setup)),
      share_(context.launch().rank() % setup_.tensor_parallel),
      replica_(context.launch().rank() / setup_.tensor_parallel),
      pool_(new_pool()),
      multiplier_(context.device(0), AlgorithmChoice::fastest),
      block_(setup_.shape,
             {setup_.sequence, setup_.batch, setup_.tensor_parallel,
              tokens_of_expert(setup_, replica_, setup_.replicas)},
             pool_, multiplier_) {
  for (const Weight weight : kAllWeights) {
    block_elements_ += elements_of(weight);
    if (is_reduced(weight)) {
      reduced_elements_ += elements_of(weight);
    }
    reference_.at(weight) = pool_.make(Dtype::fp32, block_.rows_of(weight), setup_.shape.hidden);
  }
  compute_reference();
  weights_ = pool_.make(setup_.shape.dtype, setup_.shape.layers, block_elements_)
                 .with_strides(setup_.shape.hidden);
  gradients_ = pool_.make(Dtype::fp32, setup_.shape.layers, block_elements_)
                   .with_strides(setup_.shape.hidden);
  for (std::int64_t layer = 0; layer < setup_.shape.layers; ++layer) {
    for (const Weight weight : kAllWeights) {
      pool_.randomize(weights_of(layer).at(weight), elements_of(weight), context.seed(weight),
                      share_ * elements_of(weight));
    }
  }
  fill_inputs(pool_, block_, replica_);
  // Tunes the products while no rank waits for another.
  forward(Communication::left_out);
  backward(Communication::left_out);
  connect();
}

MatrixPool TrainingRank::new_pool() const {
  return {context_.device(0),
          [&context = context_](std::uint64_t bytes) { context.require_device_memory(bytes); }};
}

BlockWeights TrainingRank::weights_of(std::int64_t layer) const {
  BlockWeights weights;
  std::int64_t offset = layer * block_elements_;
  for (const Weight weight : kAllWeights) {
    weights.at(weight) = weights_.at(std::exchange(offset, offset + elements_of(weight)));
  }
  return weights;
}

BlockWeights TrainingRank::gradients_of(std::int64_t layer) const {
  BlockWeights gradients;
  std::int64_t reduced = (setup_.shape.layers - 1 - layer) * reduced_elements_;
  std::int64_t kept =
      (setup_.shape.layers * reduced_elements_) + (layer * (block_elements_ - reduced_elements_));
  for (const Weight weight : kAllWeights) {
    std::int64_t& offset = is_reduced(weight) ? reduced : kept;
    gradients.at(weight) = gradients_.at(std::exchange(offset, offset + elements_of(weight)));
  }
  return gradients;
}

void TrainingRank::fill_inputs(const MatrixPool& pool, const TrainingBlock& block,
                               std::int64_t replica) const {
  const std::int64_t elements = block.tokens() * setup_.shape.hidden;
  const std::uint64_t stream = kWeightCount + (2 * (replica % kDistinctBatches));
  pool.randomize(block.input, elements, context_.seed(stream));
  pool.randomize(block.output_gradient, elements, context_.seed(stream + 1));
}

// The whole block, unsplit, over every replica's batch.
void TrainingRank::compute_reference() {
  Device& device = context_.device(0);
  MatrixPool pool = new_pool();
  Multiplier multiplier(device, AlgorithmChoice::first_that_runs);
  TrainingBlock whole(setup_.shape, {setup_.sequence, setup_.batch}, pool, multiplier);
  BlockWeights weights;
  BlockWeights gradients;
  for (const Weight weight : kAllWeights) {
    weights.at(weight) = pool.make(setup_.shape.dtype, whole.rows_of(weight), setup_.shape.hidden);
    gradients.at(weight) = pool.make(Dtype::fp32, whole.rows_of(weight), setup_.shape.hidden);
    pool.randomize(weights.at(weight), whole.rows_of(weight) * setup_.shape.hidden,
                   context_.seed(weight));
  }
  for (std::int64_t batch = 0; batch < std::min(kDistinctBatches, setup_.replicas); ++batch) {
    const std::int64_t takers = (setup_.replicas - batch + kDistinctBatches - 1) / kDistinctBatches;
    fill_inputs(pool, whole, batch);
    whole.forward(weights, {});
    whole.backward(
        weights, gradients, {},
        {.scale = static_cast<double>(takers),
         .accumulate = true,
         .first_token = setup_.expert_starts.empty() ? 0 : setup_.expert_starts[replica_],
         .tokens = tokens_of_expert(setup_, replica_, 1)});
  }
  for (const Weight weight : kAllWeights) {
    const std::int64_t elements = elements_of(weight);
    device.copy(reference_.at(weight).bytes(elements),
                gradients.at(weight).at(share_ * elements).bytes(elements));
    typical_gradient_.at(weight) = typical_size(device, reference_.at(weight), elements);
  }
}

void TrainingRank::connect() {
  Communicator& all = *context_.communicator();
  if (setup_.replicas > 1) {
    replicas_ = all.split(static_cast<std::uint32_t>(share_));
  }
  if (setup_.tensor_parallel > 1) {
    shares_ = all.split(static_cast<std::uint32_t>(replica_));
    traffic_.sum_over_shares = [this](const Matrix& tokens) {
      const Bytes bytes = tokens.rows(0, block_.tokens());
      shares_->run({.dtype = tokens.dtype == Dtype::tf32 ? Dtype::fp32 : tokens.dtype,
                    .count = bytes.size() / element_bytes(tokens.dtype),
                    .send = bytes,
                    .receive = bytes});
    };
  }
  if (!setup_.expert_starts.empty()) {
    traffic_.dispatch = [this](const Matrix& tokens, const Matrix& at_expert) {
      context_.communicator()->exchange(rows_by_expert(tokens), rows_by_sender(at_expert));
    };
    traffic_.combine = [this](const Matrix& at_expert, const Matrix& tokens) {
      context_.communicator()->exchange(rows_by_sender(at_expert), rows_by_expert(tokens));
    };
  }
}

std::vector<Bytes> TrainingRank::rows_by_expert(const Matrix& tokens) const {
  std::vector<Bytes> rows;
  rows.reserve(setup_.replicas);
  for (std::int64_t peer = 0; peer < setup_.replicas; ++peer) {
    rows.push_back(tokens.rows(setup_.expert_starts[peer], *tokens_of_expert(setup_, peer, 1)));
  }
  return rows;
}

std::vector<Bytes> TrainingRank::rows_by_sender(const Matrix& at_expert) const {
  const std::int64_t from_each = *tokens_of_expert(setup_, replica_, 1);
  std::vector<Bytes> rows;
  rows.reserve(setup_.replicas);
  for (std::int64_t peer = 0; peer < setup_.replicas; ++peer) {
    rows.push_back(at_expert.rows(peer * from_each, from_each));
  }
  return rows;
}

void TrainingRank::forward(Communication communication) {
  const bool communicate = communication == Communication::included;
  const BlockTraffic none;
  for (std::int64_t layer = 0; layer < setup_.shape.layers; ++layer) {
    block_.forward(weights_of(layer), communicate ? traffic_ : none);
  }
}

void TrainingRank::backward(Communication communication) {
  const bool communicate = communication == Communication::included;
  const BlockTraffic none;
  const bool reduces = communicate && replicas_;
  const std::int64_t bucket = setup_.bucket_bytes / 4;
  std::int64_t started = 0;
  for (std::int64_t layer = setup_.shape.layers - 1; layer >= 0; --layer) {
    block_.backward(weights_of(layer), gradients_of(layer), communicate ? traffic_ : none);
    if (!reduces) {
      continue;
    }
    const std::int64_t finished = (setup_.shape.layers - layer) * reduced_elements_;
    // Only full buckets go, until the last layer is done.
    const std::int64_t fewest = layer == 0 ? 1 : bucket;
    while (finished - started >= fewest) {
      const std::int64_t count = std::min(bucket, finished - started);
      const Bytes bytes = gradients_.at(std::exchange(started, started + count)).bytes(count);
      replicas_->start({.count = static_cast<size_t>(count), .send = bytes, .receive = bytes});
    }
  }
  if (reduces) {
    replicas_->wait();
  }
}

void TrainingRank::poison() const {
  pool_.poison(gradients_, setup_.shape.layers * block_elements_);
}

Mismatches TrainingRank::check() const {
  Mismatches wrong;
  const double tolerance = workload_tolerance(setup_.shape.dtype);
  for (std::int64_t layer = 0; layer < setup_.shape.layers; ++layer) {
    for (const Weight weight : kAllWeights) {
      const std::byte* actual = gradients_of(layer).at(weight).data;
      wrong.add(context_.device(0).compare_values(
                    {.actual = actual,
                     .expected = reference_.at(weight).data,
                     .elements = static_cast<std::uint64_t>(elements_of(weight)),
                     .absolute = tolerance * typical_gradient_.at(weight),
                     .relative = tolerance / 4}),
                actual - gradients_.data);
    }
  }
  return wrong;
}

void TrainingRank::finish() {
  for (Communicator* group : {shares_.get(), replicas_.get()}) {
    if (group != nullptr) {
      group->finish();
    }
  }
}

}  // namespace fabricbench
