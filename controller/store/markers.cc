#include "controller/store/markers.h"

namespace fabricbench {

std::optional<std::int64_t> read_marker(const Database& database, Marker marker) {
  Statement row = database.prepare("SELECT run_id FROM markers WHERE kind = ?");
  return row.with(static_cast<int>(marker)).step() ? row.integer(0) : std::nullopt;
}

void raise_marker(const Database& database, Marker marker, std::int64_t run) {
  database
      .prepare(
          "INSERT INTO markers VALUES (?1, ?2) ON CONFLICT DO UPDATE SET run_id = max(run_id, ?2)")
      .with(static_cast<int>(marker), run)
      .step();
}

void clear_marker(const Database& database, Marker marker) {
  database.prepare("DELETE FROM markers WHERE kind = ?").with(static_cast<int>(marker)).step();
}

}  // namespace fabricbench
