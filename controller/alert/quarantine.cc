#include "controller/alert/quarantine.h"

#include <spdlog/spdlog.h>

#include "common/clock/clock.h"
#include "common/error.h"
#include "common/text.h"

namespace fabricbench {
namespace {

constexpr size_t kLongestReason = 200;

const Caller& quarantine_caller() {
  static const Caller caller{.name = "controller"};
  return caller;
}

}  // namespace

bool Quarantine::reconcile(const StoreReader& store, size_t known_nodes) {
  std::vector<pb::Fault> faults = store.records<pb::Fault>();
  std::erase_if(faults, [](const pb::Fault& fault) {
    return fault.has_resolved_run() || !fault.confirmed();
  });
  // Where the limit leaves room for some, the worst and then the oldest get it.
  std::ranges::sort(faults, {}, [](const pb::Fault& fault) {
    return std::pair(-fault.finding().severity(), fault.since_unix_ms());
  });
  std::set<std::string> faulty;
  for (const pb::Fault& fault : faults) {
    faulty.insert(fault.finding().nodes(0));
  }
  std::erase_if(announced_, [&](const auto& entry) {
    return !faulty.contains(entry.first) && !entry.second.starts_with("cannot");
  });

  bool done = true;
  const auto attempt = [&](const std::string& node, const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      announce(node, fmt::format("cannot change the quarantine of {}: {}", node, error.what()));
      done = false;
    }
  };
  std::set<std::string> held;
  for (const pb::Hold& entry : store.records<pb::Hold>()) {
    held.insert(entry.node());
    if (!faulty.contains(entry.node()) && !options_.dry_run) {
      attempt(entry.node(), [&] {
        release(entry.node());
        held.erase(entry.node());
      });
    }
  }
  const auto most =
      static_cast<size_t>(static_cast<double>(known_nodes) * options_.limit_percent / 100);
  std::set<std::string> dealt_with = held;
  for (const pb::Fault& fault : faults) {
    const pb::Finding& finding = fault.finding();
    const std::string& node = finding.nodes(0);
    if (!dealt_with.insert(node).second) {
      continue;
    }
    if (held.size() >= most) {
      announce(
          node,
          fmt::format(
              "{} is faulty but stays in service: the limit of {:g}% allows {} of {} in quarantine",
              node, options_.limit_percent, most, count_of(known_nodes, "node")));
      continue;
    }
    const std::string reason =
        fmt::format("run {}: {} {}: {}", finding.since_run(), name_of(finding.kind()),
                    finding.part(), finding.summary());
    attempt(node, [&] {
      if (hold(node, join(words(printable(reason.substr(0, kLongestReason))), " "))) {
        held.insert(node);
      }
    });
  }
  return done;
}

bool Quarantine::hold(const std::string& node, const std::string& reason) {
  if (options_.dry_run) {
    announce(node, fmt::format("{} would be quarantined, but this is a dry run", node));
    return true;
  }
  if (!manager_->hold(node, reason)) {
    announce(node, fmt::format("{} is faulty, and someone else has taken it out of service", node));
    return false;
  }
  pb::Hold entry;
  entry.set_node(node);
  entry.set_reason(reason);
  entry.set_since_unix_ms(now_unix_ms());
  write_([&](Store& store) {
    store.save_record(node, entry);
    store.record(quarantine_caller(), "quarantine", node + ": " + reason);
  });
  announce(node, fmt::format("{} is quarantined: {}", node, reason));
  return true;
}

void Quarantine::release(const std::string& node) {
  bool was_ours = false;
  try {
    was_ours = manager_->release(node);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) {
      throw;
    }
  }
  write_([&](Store& store) {
    store.erase_record<pb::Hold>(node);
    store.record(quarantine_caller(), "release", node);
  });
  announce(node, node + (was_ours ? " has passed a retest, and is back in service"
                                  : " has passed a retest, but someone else has changed its state, "
                                    "so that is left as it is"));
}

void Quarantine::announce(const std::string& node, const std::string& text) {
  if (std::exchange(announced_[node], text) != text) {
    spdlog::warn("{}", printable(text));
    pb::Alert alert;
    alert.set_text("fabricbench: " + printable(text));
    write_([&](Store& store) { store.queue_alert(alert); });
  }
}

}  // namespace fabricbench
