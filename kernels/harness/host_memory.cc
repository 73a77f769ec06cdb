#include "kernels/harness/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "common/units.h"

namespace fabricbench {
namespace {

// The number after `name` in a file of "name number" lines.
std::optional<std::uint64_t> named_count(const fs::path& file, std::string_view name) {
  const auto tokens = words(read_attribute(file).value_or(""));
  const auto found = std::ranges::find(tokens, name);
  return tokens.end() - found >= 2 ? to_count(found[1]) : std::nullopt;
}

// The least room under any limit from this process's cgroup up to the root.
std::uint64_t cgroup_room_bytes() {
  std::uint64_t room = UINT64_MAX;
  for (const auto& line : split(read_attribute("/proc/self/cgroup").value_or(""), "\n")) {
    const auto fields = split(line, ":");
    if (fields.size() != 3 || (!fields[1].empty() && fields[1] != "memory")) {
      continue;
    }
    const bool unified = fields[1].empty();
    for (fs::path group = fields[2];; group = group.parent_path()) {
      const fs::path folder = fs::path("/sys/fs/cgroup") / fields[1] / group.relative_path();
      const auto read = [&](const char* name) {
        return to_count(read_attribute(folder / name).value_or(""));
      };
      const auto limit = read(unified ? "memory.max" : "memory.limit_in_bytes");
      const auto used = read(unified ? "memory.current" : "memory.usage_in_bytes");
      if (limit && used) {
        const auto reclaimable = named_count(folder / "memory.stat", "inactive_file").value_or(0);
        room = std::min(room, *limit - std::min(*limit, *used - std::min(*used, reclaimable)));
      }
      if (!group.has_relative_path()) {
        break;
      }
    }
  }
  return room;
}

template <PatternKind kKind, typename Word, typename Loop>
[[gnu::flatten]] void run_with_generator(Pattern pattern, Loop loop) {
  pattern.kind = kKind;
  loop([pattern](size_t index) { return static_cast<Word>(pattern_bits(pattern, index)); });
}

// Calls `loop` with a function from an index to the pattern's element. The loop is compiled for
// each kind and width, which takes the choice between them out of it.
template <typename Loop>
void with_generator(const Pattern& pattern, Loop loop) {
  with_word_type(element_bytes(pattern.dtype), [&]<typename Word>(Word) {
    [&]<size_t... kKinds>(std::index_sequence<kKinds...>) {
      constexpr std::array kLoops = {
          &run_with_generator<static_cast<PatternKind>(kKinds), Word, Loop>...};
      kLoops.at(static_cast<size_t>(pattern.kind))(pattern, loop);
    }(std::make_index_sequence<kPatternKinds>());
  });
}

}  // namespace

Buffer allocate_host(size_t bytes) {
  const size_t mapped = std::max<size_t>(bytes, 1);
  void* data = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    fail(ErrorKind::failed, "cannot allocate {} of host memory: {}",
         format_bytes(static_cast<double>(bytes)), errno_text());
  }
  ::madvise(data, mapped, MADV_HUGEPAGE);
  return {data, bytes, [mapped](std::byte* start) { ::munmap(start, mapped); }};
}

std::uint64_t free_host_bytes() {
  const auto available_kib = named_count("/proc/meminfo", "MemAvailable:");
  if (!available_kib) {
    fail(ErrorKind::failed, "/proc/meminfo does not say how much memory is available");
  }
  return std::min(*available_kib * kKiB, cgroup_room_bytes());
}

void host_fill(Bytes bytes, const Pattern& pattern, size_t begin, size_t end) {
  with_generator(pattern, [=](auto generate) {
    using Word = decltype(generate(0));
    auto* elements = reinterpret_cast<Word*>(bytes.data());
    const size_t stop = std::min(end, bytes.size() / sizeof(Word));
    for (size_t i = begin; i < stop; ++i) {
      elements[i] = generate(i);
    }
  });
}

Mismatches host_compare(Bytes bytes, const Pattern& pattern, Scan scan, size_t begin, size_t end) {
  Mismatches found;
  with_generator(pattern, [=, &found](auto generate) {
    using Word = decltype(generate(0));
    auto* elements = reinterpret_cast<Word*>(bytes.data());
    const size_t stop = std::min(end, bytes.size() / sizeof(Word));
    for (size_t step = begin; step < stop; ++step) {
      const size_t i = scan == Scan::invert_descending ? begin + stop - 1 - step : step;
      const Word expected = generate(i);
      if (elements[i] != expected) [[unlikely]] {
        found.record(i * sizeof(Word));
      }
      if (scan != Scan::read_only) {
        elements[i] = static_cast<Word>(~expected);
      }
    }
  });
  return found;
}

}  // namespace fabricbench
