#include "kernels/benchmarks/collective_layout.h"

namespace fabricbench {

CollectiveLayout lay_out(const CollectiveShape& shape) {
  const size_t width = element_bytes(shape.dtype);
  const bool in_shares = traits_of(shape.collective).in_shares;
  const size_t shares = in_shares ? shape.ranks : 1;
  // nccl-tests rounds each rank's share down to 16 bytes.
  const size_t grain = in_shares ? 16 : width;
  const size_t share_bytes = shape.requested_bytes / shares / grain * grain;

  CollectiveLayout layout;
  layout.count = share_bytes / width;
  layout.size_bytes = layout.send_bytes = layout.receive_bytes = share_bytes * shares;
  layout.input = {
      .dtype = shape.dtype, .seed = shape.seed, .rank = shape.rank, .ranks = shape.ranks};
  Pattern expected = layout.input;
  switch (shape.collective) {
    case Collective::reduce_scatter:
      layout.receive_bytes = share_bytes;
      layout.receive_offset = shape.rank * share_bytes;
      expected.first = shape.rank * layout.count;
      [[fallthrough]];
    case Collective::all_reduce:
    case Collective::reduce:
      layout.input.kind = PatternKind::summand;
      expected.kind = PatternKind::sum;
      break;
    case Collective::all_gather:
      layout.send_bytes = share_bytes;
      layout.send_offset = shape.rank * share_bytes;
      expected.block = layout.count;
      break;
    case Collective::alltoall:
      expected.block = layout.count;
      expected.first = shape.rank * layout.count;
      break;
    case Collective::broadcast:
      expected.rank = shape.root;
      // In place, this is also the output of every other rank, so it has to be poison.
      layout.input = shape.rank == shape.root ? expected : expected.inverse();
      break;
    case Collective::sendrecv:
      expected.rank = (shape.rank + shape.ranks - 1) % shape.ranks;
      break;
  }
  if (shape.collective != Collective::reduce || shape.rank == shape.root) {
    layout.expected = expected;
  }
  return layout;
}

}  // namespace fabricbench
