#include "kernels/worker/affinity.h"

#include <hwloc.h>

#include <memory>

#include "common/error.h"

namespace fabricbench {
namespace {

using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

hwloc_topology_t host_topology() {
  static const auto topology = [] {
    hwloc_topology_t loaded = nullptr;
    if (hwloc_topology_init(&loaded) != 0 || hwloc_topology_load(loaded) != 0) {
      fail(ErrorKind::failed, "hwloc cannot read this host's topology: {}", errno_text());
    }
    return std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>(
        loaded, hwloc_topology_destroy);
  }();
  return topology.get();
}

// The process's own hardware threads, or those of them that lie in `object`.
CpuSet usable_threads(const hwloc_obj* object = nullptr) {
  CpuSet set(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (hwloc_get_cpubind(host_topology(), set.get(), HWLOC_CPUBIND_PROCESS) != 0) {
    hwloc_bitmap_copy(set.get(), hwloc_topology_get_allowed_cpuset(host_topology()));
  }
  if (object != nullptr) {
    hwloc_bitmap_and(set.get(), set.get(), object->cpuset);
  }
  return set;
}

std::vector<hwloc_obj_t> objects_touching(hwloc_obj_type_t type, const CpuSet& threads) {
  std::vector<hwloc_obj_t> objects;
  hwloc_obj_t object = nullptr;
  while ((object = hwloc_get_next_obj_by_type(host_topology(), type, object)) != nullptr) {
    if (hwloc_bitmap_intersects(object->cpuset, threads.get()) != 0) {
      objects.push_back(object);
    }
  }
  return objects;
}

// Some virtual machines describe hardware threads but no cores.
std::vector<hwloc_obj_t> cores_touching(const CpuSet& threads) {
  const auto cores = objects_touching(HWLOC_OBJ_CORE, threads);
  return cores.empty() ? objects_touching(HWLOC_OBJ_PU, threads) : cores;
}

}  // namespace

pb::Cpu describe_cores() {
  const CpuSet threads = usable_threads();
  pb::Cpu cpu;
  cpu.set_threads(hwloc_bitmap_weight(threads.get()));
  cpu.set_cores(static_cast<std::uint32_t>(cores_touching(threads).size()));
  // hwloc gives memory-only nodes the cores of their neighbours; each core is counted once.
  const CpuSet taken(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const auto* node : objects_touching(HWLOC_OBJ_NUMANODE, threads)) {
    if (hwloc_bitmap_intersects(taken.get(), node->cpuset) == 0) {
      hwloc_bitmap_or(taken.get(), taken.get(), node->cpuset);
      auto& described = *cpu.add_numa_nodes();
      described.set_index(node->os_index);
      described.set_cores(static_cast<std::uint32_t>(cores_touching(usable_threads(node)).size()));
      described.set_memory_bytes(node->attr->numanode.local_memory);
    }
  }
  return cpu;
}

std::uint64_t host_cache_bytes() {
  std::uint64_t bytes = 0;
  for (const auto level : {HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE}) {
    for (const auto* cache : objects_touching(level, usable_threads())) {
      bytes += cache->attr->cache.size;
    }
    if (bytes > 0) {
      break;
    }
  }
  return bytes;
}

bool bind_to_numa_node(unsigned index) {
  const hwloc_obj* node = hwloc_get_numanode_obj_by_os_index(host_topology(), index);
  if (node == nullptr) {
    return false;
  }
  // Containers often forbid memory binding. First touch then places pages on the same node.
  hwloc_set_membind(host_topology(), node->nodeset, HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
  const CpuSet threads = usable_threads(node);
  return hwloc_bitmap_iszero(threads.get()) == 0 &&
         hwloc_set_cpubind(host_topology(), threads.get(), HWLOC_CPUBIND_PROCESS) == 0;
}

std::vector<unsigned> usable_cores() {
  std::vector<unsigned> threads;
  for (const auto* core : cores_touching(usable_threads())) {
    threads.push_back(hwloc_bitmap_first(usable_threads(core).get()));
  }
  return threads;
}

void pin_this_thread(unsigned hardware_thread) {
  const CpuSet one(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_bitmap_only(one.get(), hardware_thread);
  hwloc_set_cpubind(host_topology(), one.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace fabricbench
