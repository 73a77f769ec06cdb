// Run ids that the store remembers about itself.
#pragma once

#include <cstdint>
#include <optional>

#include "controller/store/sqlite.h"

namespace fabricbench {

// The numbers are stored.
enum class Marker : std::uint8_t {
  // The newest run that retention has summarised, which it does to a run before it deletes it.
  summarised_through_run = 1,
  deleted_through_run = 2,
  // The store is a backup that ends with this run, and no one has been told yet.
  restored_after_run = 3,
};

std::optional<std::int64_t> read_marker(const Database& database, Marker marker);
// Leaves a marker that is higher already.
void raise_marker(const Database& database, Marker marker, std::int64_t run);
void clear_marker(const Database& database, Marker marker);

}  // namespace fabricbench
