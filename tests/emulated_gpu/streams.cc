// Streams, events, and the errors that arise on them.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "common/clock/clock.h"
#include "tests/emulated_gpu/device.h"
#include "tests/emulated_gpu/gpu_model.h"
#include "tests/emulated_gpu/mailbox.h"
#include "tests/emulated_gpu/node_file.h"

struct CUstream_st {
  int gpu = 0;
  std::deque<fabricbench::emulated::Work> queue;
  double clock_us = 0;
  double queued_gemm_us = 0;
  // The time of finished work, for which the host has not yet been made to wait.
  double unwaited_us = 0;
  bool has_new_work = false;
};

struct CUevent_st {
  // Of the latest record. It is empty until the stream gets there.
  std::shared_ptr<std::optional<double>> time_us;
};

namespace fabricbench::emulated {
namespace {

// The host sleeps through modelled time, so that a timed loop leaves the CPU to other ranks. A
// shorter sleep would save nothing, and a longer one would only slow the tests.
constexpr double kShortestSleepUs = 200;
constexpr double kLongestSleepUs = 5000;
constexpr double kEventUs = 0.001;

struct Streams {
  std::list<CUstream_st> all;
  cudaError_t last_error = cudaSuccess;
  std::map<int, cudaError_t> sticky_by_gpu;
  std::map<std::pair<int, Activity>, int> calls;
};

Streams& streams() {
  static Streams state;
  return state;
}

bool is_idle(const CUstream_st& stream) {
  return stream.queue.empty() || streams().sticky_by_gpu[stream.gpu] != cudaSuccess;
}

// Returns whether any work was finished.
bool advance_streams() {
  bool moved = false;
  for (CUstream_st& stream : streams().all) {
    for (; !is_idle(stream); stream.queue.pop_front()) {
      const Work& work = stream.queue.front();
      const bool aborted = work.is_aborted && work.is_aborted();
      if (!aborted && work.step && !work.step()) {
        break;
      }
      stream.clock_us += work.time_us;
      stream.unwaited_us += work.time_us;
      moved = true;
    }
  }
  return moved;
}

void sleep_through_work(CUstream_st& stream) {
  stream.queued_gemm_us = 0;
  const double time_us = std::min(std::exchange(stream.unwaited_us, 0), kLongestSleepUs);
  if (is_full_size() && time_us >= kShortestSleepUs) {
    std::this_thread::sleep_for(from_seconds(time_us / 1e6));
  }
}

// Work must go to a stream of the current device.
cudaError_t check_stream(cudaStream_t stream) {
  return remember(stream->gpu == current_gpu() ? sticky_error() : cudaErrorInvalidResourceHandle);
}

// Lets the GPU's "fault" strike behind `work`, if this is the call that it names.
void strike_after(const Work& work, CUstream_st& stream) {
  static const std::map<std::string, Activity> activities = {{"kernel", Activity::kernel},
                                                             {"gemm", Activity::gemm},
                                                             {"copy", Activity::copy},
                                                             {"collective", Activity::collective}};
  const auto fault = trait(stream.gpu, "fault", nlohmann::json());
  if (fault.is_null() || activities.at(fault.at("during")) != work.activity ||
      ++streams().calls[{stream.gpu, work.activity}] != fault.at("call")) {
    return;
  }
  if (fault.contains("cuda_error")) {
    streams().sticky_by_gpu[stream.gpu] = fault.at("cuda_error");
    return;
  }
  if (fault.value("loses_connection", false)) {
    work.lose_connection();
  }
  stream.queue.push_back({.step = [] { return false; }, .is_aborted = work.is_aborted});
}

}  // namespace

cudaError_t sticky_error() { return streams().sticky_by_gpu[current_gpu()]; }

cudaError_t remember(cudaError_t status) {
  if (status != cudaSuccess) {
    streams().last_error = status;
  }
  return status;
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  const cudaError_t status = check_stream(stream);
  if (status == cudaSuccess) {
    stream->has_new_work = true;
    stream->queued_gemm_us += work.activity == Activity::gemm ? work.time_us : 0;
    strike_after(stream->queue.emplace_back(std::move(work)), *stream);
  }
  return status;
}

double queued_gemm_us(cudaStream_t stream) { return stream->queued_gemm_us; }

void wait_until(const Step& condition) {
  while (!condition()) {
    if (!advance_streams()) {
      await_mail();
    }
  }
}

void finish_all_streams() {
  wait_until([] { return std::ranges::all_of(streams().all, is_idle); });
}

extern "C" {

cudaError_t cudaGetLastError() {
  const cudaError_t last = std::exchange(streams().last_error, cudaSuccess);
  return sticky_error() != cudaSuccess ? sticky_error() : last;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = &streams().all.emplace_back();
  (*stream)->gpu = current_gpu();
  return cudaSuccess;
}

// Its work goes on.
cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  wait_until([&] { return is_idle(*stream); });
  sleep_through_work(*stream);
  stream->clock_us += wake_host_us();
  return trait(current_gpu(), "ecc_failure", false) ? cudaErrorECCUncorrectable
                                                    : check_stream(stream);
}

// New work is never ready when it is first asked about.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (!std::exchange(stream->has_new_work, false) && !is_idle(*stream) && !advance_streams()) {
    await_mail();
  }
  return is_idle(*stream) ? check_stream(stream) : remember(cudaErrorNotReady);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return enqueue(stream, {.step = [stream, time_us = event->time_us] {
                   if (time_us && time_us->has_value()) {
                     stream->clock_us = std::max(stream->clock_us, **time_us);
                   }
                   return !time_us || time_us->has_value();
                 }});
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st{};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->time_us = std::make_shared<std::optional<double>>();
  return enqueue(stream, {.time_us = kEventUs, .step = [stream, time_us = event->time_us] {
                            *time_us = stream->clock_us;
                            return true;
                          }});
}

cudaError_t cudaEventElapsedTime(float* elapsed_ms, cudaEvent_t start, cudaEvent_t stop) {
  if (!start->time_us || !stop->time_us) {
    return remember(cudaErrorInvalidResourceHandle);
  }
  if (!start->time_us->has_value() || !stop->time_us->has_value()) {
    return remember(cudaErrorNotReady);
  }
  *elapsed_ms = static_cast<float>((**stop->time_us - **start->time_us) / 1e3);
  return cudaSuccess;
}

}  // extern "C"
}  // namespace fabricbench::emulated
