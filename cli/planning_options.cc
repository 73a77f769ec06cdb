#include "cli/planning_options.h"

#include "common/yaml/yaml_node.h"
#include "controller/store/store.h"
#include "domain/hardware/accelerators.h"

namespace fabricbench {

void add_catalog_option(CLI::App& parser) {
  const auto add_file = [](const std::string& file) {
    add_accelerators(parse_accelerators(file, read_file(file, kMaxYamlBytes)));
  };
  parser
      .add_option_function<std::string>("--catalog", add_file,
                                        "More accelerators, for this process alone")
      ->envname("FABRICBENCH_CATALOG")
      ->option_text("FILE");
}

pb::Run load_planning_run(const ClientOptions& options, const std::string& run) {
  if (options.is_remote()) {
    return Client(options.controller).show(run);
  }
  const StoreReader store(options.store_path());
  return store.load(store.resolve(run));
}

}  // namespace fabricbench
