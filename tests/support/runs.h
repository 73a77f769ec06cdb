// Made-up clusters and results, for the tests of the controller's pure functions.
#pragma once

#include <fmt/format.h>

#include "domain/job/job_file.h"
#include "engine/plan/planner.h"
#include "kernels/registry/registry.h"
#include "tests/support/errors.h"

namespace fabricbench {

inline pb::Node test_node(const std::string& name, int gpus,
                          const std::string& model = "NVIDIA H200") {
  pb::Node node;
  node.set_name(name);
  node.set_state(pb::NODE_STATE_READY);
  pb::Inventory& inventory = *node.mutable_inventory();
  inventory.set_host_id(name);
  inventory.set_network_id(name);
  inventory.set_backend(gpus > 0 ? pb::BACKEND_CUDA : pb::BACKEND_CPU);
  inventory.mutable_cpu()->add_numa_nodes();
  for (int i = 0; i < gpus; ++i) {
    pb::Gpu& gpu = *inventory.add_gpus();
    gpu.set_index(i);
    gpu.set_uuid(fmt::format("GPU-{}-{}", name, i));
    gpu.set_model(model);
  }
  return node;
}

// A run that has not started, on nodes n1, n2 ...
inline pb::Run test_run(const std::string& yaml, int nodes, int gpus,
                        const std::string& model = "NVIDIA H200") {
  pb::Run run;
  *run.mutable_manifest()->mutable_catalog() = built_in_catalog();
  *run.mutable_manifest()->mutable_job() = parse_job("job.yaml", yaml, {}, built_in_catalog());
  for (int i = 1; i <= nodes; ++i) {
    *run.mutable_manifest()->add_nodes() = test_node(fmt::format("n{}", i), gpus, model);
  }
  return run;
}

// "KIND PART" of each finding that counts toward the verdict.
inline std::vector<std::string> faults_of(const pb::Run& run) {
  std::vector<std::string> faults;
  for (const pb::Finding& finding : run.findings()) {
    if (finding.severity() != pb::SEVERITY_INFO) {
      faults.push_back(name_of(finding.kind()) + " " + finding.part());
    }
  }
  return faults;
}

inline pb::Inventory& inventory_at(pb::Run& run, int index) {
  return *run.mutable_manifest()->mutable_nodes(index)->mutable_inventory();
}

}  // namespace fabricbench
