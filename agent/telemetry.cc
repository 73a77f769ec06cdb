#include "agent/telemetry.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "agent/nic_health.h"

namespace fabricbench {
namespace {

// NVML's energy counter moves about this often.
constexpr auto kFirstSampleInterval = std::chrono::milliseconds(100);
// At this many, every other sample is dropped and the interval doubles.
constexpr int kMaxTelemetrySamples = 1024;

void halve(google::protobuf::RepeatedPtrField<pb::TelemetrySample>& samples) {
  const int kept = (samples.size() + 1) / 2;
  for (int i = 1; i < kept; ++i) {
    samples.SwapElements(i, 2 * i);
  }
  samples.DeleteSubrange(kept, samples.size() - kept);
}

// One fault is logged many times over; its first line is kept.
void add_xid(pb::PartTelemetry& part, const pb::Xid& xid) {
  if (std::ranges::count(part.xids(), xid.code(), &pb::Xid::code) == 0) {
    *part.add_xids() = xid;
  }
}

}  // namespace

TelemetryRecorder::TelemetryRecorder(const AgentOptions& options, const pb::Inventory& inventory,
                                     GpuMonitor& monitor, std::vector<pb::Gpu> gpus,
                                     const std::string& only_nic)
    : options_(options),
      monitor_(monitor),
      gpus_(std::move(gpus)),
      kernel_log_(options.host_root),
      take_xids_(monitor.watch_xids(gpus_)) {
  for (const pb::Gpu& gpu : gpus_) {
    add_part(device_name(gpu), pb::PART_KIND_GPU);
  }
  for (const pb::Nic& nic : inventory.nics()) {
    const bool in_use = is_rdma(nic) || (nic.kind() == "ethernet" && nic.up()) ||
                        std::ranges::count(inventory.interfaces(), nic.name()) > 0;
    if (only_nic.empty() ? in_use : nic.name() == only_nic) {
      nics_.push_back(nic);
      add_part(nic.name(), pb::PART_KIND_NIC);
    }
  }
  for (size_t part = 0; part < parts_.size(); ++part) {
    *parts_[part].mutable_before() = health(part);
  }
  if (options.sample_telemetry && !gpus_.empty()) {
    sampler_ = std::jthread([this](const std::stop_token& stop) { sample_until(stop); });
  }
}

void TelemetryRecorder::add_part(const std::string& name, pb::PartKind kind) {
  pb::PartTelemetry& part = parts_.emplace_back();
  part.set_node(options_.name);
  part.set_part(name);
  part.set_kind(kind);
}

pb::HealthReading TelemetryRecorder::health(size_t part) const {
  return part < gpus_.size() ? monitor_.health(gpus_[part])
                             : read_nic_health(options_.host_root, nics_[part - gpus_.size()]);
}

void TelemetryRecorder::sample_until(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any woken;
  std::unique_lock lock(mutex);
  auto interval = kFirstSampleInterval;
  for (int taken = 1; !stop.stop_requested(); ++taken) {
    for (size_t i = 0; i < gpus_.size(); ++i) {
      if (auto sample = monitor_.sample(gpus_[i])) {
        *parts_[i].add_samples() = std::move(*sample);
      }
    }
    if (taken == kMaxTelemetrySamples) {
      for (pb::PartTelemetry& part : parts_) {
        halve(*part.mutable_samples());
      }
      taken /= 2;
      interval *= 2;
    }
    woken.wait_for(lock, stop, interval, [] { return false; });
  }
}

void TelemetryRecorder::add_xids() {
  for (const LoggedXid& logged : kernel_log_.take_xids()) {
    for (size_t i = 0; i < gpus_.size(); ++i) {
      if (gpus_[i].pci_address().starts_with(logged.pci_device + ".")) {
        add_xid(parts_[i], logged.xid);
      }
    }
    if (logged.xid.nvswitch() && !gpus_.empty()) {
      const std::string name = "nvswitch@" + logged.pci_device;
      if (std::ranges::count(parts_, name, &pb::PartTelemetry::part) == 0) {
        add_part(name, pb::PART_KIND_NVSWITCH);
      }
      add_xid(*std::ranges::find(parts_, name, &pb::PartTelemetry::part), logged.xid);
    }
  }
  // NVML reports the same events without their text, and needs no privilege.
  for (const auto& event : take_xids_()) {
    const auto gpu = std::ranges::find(gpus_, event.gpu_uuid, &pb::Gpu::uuid);
    if (gpu != gpus_.end()) {
      pb::Xid xid;
      xid.set_code(event.code);
      add_xid(parts_[gpu - gpus_.begin()], xid);
    }
  }
}

std::vector<pb::PartTelemetry> TelemetryRecorder::finish() {
  sampler_ = {};
  for (size_t part = 0; part < parts_.size(); ++part) {
    *parts_[part].mutable_after() = health(part);
  }
  add_xids();
  std::erase_if(parts_, [](const pb::PartTelemetry& part) {
    return part.before().ByteSizeLong() + part.after().ByteSizeLong() == 0 &&
           part.samples().empty() && part.xids().empty();
  });
  return std::move(parts_);
}

}  // namespace fabricbench
