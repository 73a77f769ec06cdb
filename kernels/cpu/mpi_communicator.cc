#include "kernels/cpu/mpi_communicator.h"

#include <mpi.h>

#include <array>
#include <climits>
#include <cstring>

#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

void check_mpi(int status, const char* call) {
  if (status != MPI_SUCCESS) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    fail(ErrorKind::failed, "{} failed: {}", call, text.data());
  }
}

MPI_Datatype mpi_type(const CollectiveCall& call) {
  switch (call.dtype) {
    case Dtype::fp64:
      return MPI_DOUBLE;
    case Dtype::fp32:
      return MPI_FLOAT;
    case Dtype::int8:
      return MPI_INT8_T;
    default:
      break;
  }
  if (call.collective == Collective::all_reduce || call.collective == Collective::reduce ||
      call.collective == Collective::reduce_scatter) {
    fail(ErrorKind::unsupported, "OpenMPI cannot sum {}", dtype_name(call.dtype));
  }
  return MPI_UINT16_T;
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    check_mpi(MPI_Init(nullptr, nullptr), "MPI_Init");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  std::uint32_t rank() const override { return rank_; }
  std::uint32_t size() const override { return size_; }

  void run(const CollectiveCall& call) override {
    if (std::max(call.send.size(), call.receive.size()) / element_bytes(call.dtype) > INT_MAX) {
      fail(ErrorKind::unsupported, "MPI counts elements in 31 bits");
    }
    check_mpi(dispatch(call), "the MPI collective");
  }

  void transfer(Bytes bytes, std::uint32_t from, std::uint32_t to) override {
    const int count = static_cast<int>(bytes.size());
    check_mpi(rank() == from
                  ? MPI_Send(bytes.data(), count, MPI_BYTE, static_cast<int>(to), 0, MPI_COMM_WORLD)
                  : MPI_Recv(bytes.data(), count, MPI_BYTE, static_cast<int>(from), 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE),
              "the MPI transfer");
  }

  std::vector<double> maximum(std::vector<double> values) override {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()),
                            MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD),
              "MPI_Allreduce");
    return values;
  }

  void finish() override { check_mpi(MPI_Finalize(), "MPI_Finalize"); }

 private:
  int dispatch(const CollectiveCall& call) const {
    MPI_Datatype type = mpi_type(call);
    MPI_Comm world = MPI_COMM_WORLD;
    const int count = static_cast<int>(call.count);
    const int root = static_cast<int>(call.root);
    const bool in_place = call.send.data() < call.receive.data() + call.receive.size() &&
                          call.receive.data() < call.send.data() + call.send.size();
    const void* send = in_place ? MPI_IN_PLACE : call.send.data();
    void* receive = call.receive.data();
    switch (call.collective) {
      case Collective::all_reduce:
        return MPI_Allreduce(send, receive, count, type, MPI_SUM, world);
      case Collective::all_gather:
        return MPI_Allgather(send, count, type, receive, count, type, world);
      case Collective::reduce_scatter: {
        // The block form has no ring algorithm in OpenMPI 4.
        const std::vector<int> counts(size_, count);
        const int status = MPI_Reduce_scatter(send, in_place ? call.send.data() : receive,
                                              counts.data(), type, MPI_SUM, world);
        // In place, MPI leaves the share at the front, and NCCL where it belongs.
        if (in_place && rank_ != 0) {
          std::memcpy(receive, call.send.data(), call.receive.size());
        }
        return status;
      }
      case Collective::broadcast:
        // MPI has one buffer, and NCCL's root gets a copy too.
        if (!in_place && rank_ == root) {
          std::memcpy(receive, send, call.receive.size());
        }
        return MPI_Bcast(receive, count, type, root, world);
      case Collective::reduce:
        return MPI_Reduce(rank_ == root ? send : call.send.data(), receive, count, type, MPI_SUM,
                          root, world);
      case Collective::alltoall:
        return MPI_Alltoall(send, count, type, receive, count, type, world);
      case Collective::sendrecv:
        break;
    }
    return MPI_Sendrecv(send, count, type, (rank_ + 1) % size_, 0, receive, count, type,
                        (rank_ + size_ - 1) % size_, 0, world, MPI_STATUS_IGNORE);
  }

  int rank_ = 0;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> join_mpi() { return std::make_unique<MpiCommunicator>(); }

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return split(text.data(), ",").front();
}

}  // namespace fabricbench
