#include "controller/alert/notifier.h"

#include <absl/strings/str_replace.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <condition_variable>

#include "common/error.h"
#include "common/http/http_client.h"
#include "common/json/json.h"

namespace fabricbench {
namespace {

constexpr double kFirstRetryS = 1;
constexpr double kLongestRetryS = 300;
constexpr std::int64_t kAlertLifeMs = std::int64_t{24} * 3600 * 1000;

std::string slack_message(const pb::Alert& alert) {
  // These three would let a node's name mention everyone, or pose as a link.
  const std::string text =
      absl::StrReplaceAll(alert.text(), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
  return nlohmann::json{{"text", text}, {"mrkdwn", false}}.dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

Notifier::Notifier(WebhookOptions webhook, const QuarantineOptions& quarantine, Sources sources)
    : webhook_(std::move(webhook)), sources_(std::move(sources)) {
  if (!webhook_.url.empty()) {
    require_http_url(webhook_.url, "the webhook");
  }
  if (!quarantine.manager.empty()) {
    quarantine_.emplace(quarantine,
                        quarantine.dry_run ? nullptr : open_cluster_manager(quarantine.manager),
                        sources_.write);
  }
  if (quarantine_ || !webhook_.url.empty()) {
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }
}

void Notifier::run(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any woken;
  std::optional<std::uint64_t> settled;
  double retry_s = kFirstRetryS;
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    const std::uint64_t revision = sources_.revision();
    double wait_s = 0.2;
    if (revision == settled || act()) {
      settled = revision;
      retry_s = kFirstRetryS;
    } else {
      wait_s = std::exchange(retry_s, std::min(kLongestRetryS, 2 * retry_s));
    }
    woken.wait_for(lock, stop, from_seconds(wait_s), [] { return false; });
  }
}

bool Notifier::act() {
  try {
    const StoreReader store(sources_.store_path);
    const bool reconciled = !quarantine_ || quarantine_->reconcile(store, sources_.node_count());
    return (webhook_.url.empty() || deliver(store)) && reconciled;
  } catch (const std::exception& error) {
    spdlog::warn("alerts wait, and will be tried again: {}", error.what());
    return false;
  }
}

bool Notifier::deliver(const StoreReader& store) const {
  for (const pb::Alert& alert : store.records<pb::Alert>()) {
    if (now_unix_ms() - alert.unix_ms() > kAlertLifeMs) {
      spdlog::warn("alert {} is a day old, and is dropped", alert.id());
    } else {
      const HttpReply reply = call_http(
          {.url = webhook_.url,
           .method = "POST",
           .headers = {"Content-Type: application/json"},
           .body = webhook_.format == "slack" ? slack_message(alert) : to_compact_json(alert)});
      // These two are about this one message, which must not hold up the rest.
      const bool is_refused = reply.status == 400 || reply.status == 413;
      if (!reply.is_success()) {
        spdlog::warn("the webhook answered {} to alert {}, which {}", reply.status, alert.id(),
                     is_refused ? "is dropped" : "will be tried again");
      }
      if (!reply.is_success() && !is_refused) {
        return false;
      }
    }
    sources_.write([&](Store& writer) { writer.erase_record<pb::Alert>(alert.id()); });
  }
  return true;
}

}  // namespace fabricbench
